package server

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
)

func TestACallerIsCheckedAsAConnectionIs(t *testing.T) {
	f := newFixture(t, Options{Password: "secret", PeerPassword: "peer"}, asItIs)
	right := command.Login{Password: []byte("secret")}
	for _, c := range []struct {
		login         command.Login
		request, want string
	}{
		{right, "ECHO hi", "$2\r\nhi\r\n"},
		{right, "CONFIG GET databases", "%1\r\n"},
		{right, "POST", "unknown command"},
		{right, "MULTI", "MULTI is about a connection"},
		{right, "AUTH secret", "AUTH is about a connection"},
		{right, "client setname x", "CLIENT SETNAME is about a connection"},
		{command.Login{}, "PING", "Authentication required"},
		{command.Login{Password: []byte("wrong")}, "PING", "invalid username-password"},
		{command.Login{User: command.PeerUser, Password: []byte("peer")}, "PING", "invalid username-password"},
	} {
		reply, err := f.Caller(t.Context()).Call(c.login, bytes.Fields([]byte(c.request)))
		if got := fmt.Sprint(string(reply), err); !strings.Contains(got, c.want) {
			t.Errorf("%s gave %q, not %q", c.request, got, c.want)
		}
	}
}
