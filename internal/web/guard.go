package web

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// Access says who may see data.
type Access struct {
	// LogIn gives the user whom a name and a password stand for. Both are empty if the request has none.
	LogIn func(name, password string) (user string, ok bool)
	// While IsOpen holds, the default user needs no password, and LocalOnly turns other machines away.
	IsOpen    func() bool
	LocalOnly bool
}

// guard leaves the user's own name in the request, for next to run commands with.
func (a Access) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, password, _ := r.BasicAuth()
		user, isKnown := a.LogIn(name, password)
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		switch {
		case a.LocalOnly && a.IsOpen() && (!peer.Addr().Unmap().IsLoopback() || !IsFixedHost(r.Host)):
			http.Error(w, "With no password, this page is only for this machine, as localhost or by its IP address. Set --requirepass.", http.StatusForbidden)
		case !isKnown:
			w.Header().Set("WWW-Authenticate", `Basic realm="nextid", charset="UTF-8"`)
			http.Error(w, "Give a user's name and password, or the server's password with any name.", http.StatusUnauthorized)
		default:
			r = r.Clone(r.Context())
			r.SetBasicAuth(user, password)
			next.ServeHTTP(w, r)
		}
	})
}

// IsFixedHost refuses a name that another site could point at this machine, to read the page through a visitor's browser.
func IsFixedHost(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host) != nil
}
