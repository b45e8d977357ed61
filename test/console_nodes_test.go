//go:build unix

package test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestPageShowsRolesInEtcd(t *testing.T) {
	t.Parallel()
	cluster := newBuiltIn(t)
	startTogether(cluster.servers...)
	testkit.Eventually(t, "each node has its role", func() bool {
		var answer struct {
			Data struct {
				Rows  []struct{ Folder string }
				Roles map[string]string
			}
		}
		testkit.Must(t, json.Unmarshal([]byte(cluster.servers[1].view("", "nodes")), &answer))
		var roles []string
		for _, row := range answer.Data.Rows {
			roles = append(roles, answer.Data.Roles[row.Folder])
		}
		slices.Sort(roles)
		return strings.Join(roles, " ") == "leader voter voter"
	})
}

func TestPageNamesThePermissionThatIsMissing(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--aclfile", tempFile(t, codeBlock(t, "docs/users.md", "acl")))
	contains(t, n.view("billing:billing-secret@", "info"), "generator_status:ok")
	contains(t, n.view("billing:billing-secret@", "nodes"), "needs +nodes", `"code":"NOPERM"`)
	contains(t, n.view("web:web-secret@", "info"), "needs +info")
}
