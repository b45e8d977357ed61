package web

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestActionsNeedAPasswordOrThisMachine(t *testing.T) {
	access := Access{LogIn: func(name, password string) (string, bool) {
		return name, name == "open" || password == "p"
	}}
	for _, c := range []struct {
		user, peer string
		want       error
	}{
		{"open", "127.0.0.1:1", nil},
		{"open", "[::1]:1", nil},
		{"open", "192.0.2.1:1", errRemote},
		{"guarded", "192.0.2.1:1", nil},
	} {
		r := httptest.NewRequest(http.MethodPost, "http://localhost/status/act", nil)
		r.RemoteAddr = c.peer
		r.SetBasicAuth(c.user, "p")
		if err := access.CheckAction(r); !errors.Is(err, c.want) {
			t.Errorf("%s from %s: got %v; want %v", c.user, c.peer, err, c.want)
		}
	}
}
