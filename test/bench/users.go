//go:build linux

package main

import (
	"os"
	"path/filepath"
)

const benchUsers = `user default on nopass ~* &* +@all
user web on >secret ~orders:* %R~shared:* &events:* +@connection +@id +@sequence +@lock -@dangerous
`

// userSuite uses one server for both sides, so that only the user differs.
func userSuite(b *bench) error {
	file := filepath.Join(b.dir, "users.acl")
	if err := os.WriteFile(file, []byte(benchUsers), 0o600); err != nil {
		return err
	}
	server := b.nextid("--aclfile", file)
	return b.compare(comparison{
		title:  "NEXTID under a user with patterns, beside the default user",
		ours:   side{server: server, command: "--user web -a secret NEXTID"},
		peer:   side{server: server, command: "--user default -a any NEXTID"},
		reply:  "$18\r\n924220497409867787\r\n",
		rows:   []row{{load: fiftyClients, ratio: 0.97}, {load: pipelined, ratio: 0.97}},
		strict: true,
	})
}
