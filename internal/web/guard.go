package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// Access says who may see data.
type Access struct {
	Password string
	// Without a password, LocalOnly turns other machines away.
	LocalOnly bool
}

func (a Access) guard(next http.Handler) http.Handler {
	wanted := sha256.Sum256([]byte(a.Password))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		given := sha256.Sum256([]byte(password))
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		switch {
		case a.Password != "" && subtle.ConstantTimeCompare(given[:], wanted[:]) != 1:
			w.Header().Set("WWW-Authenticate", `Basic realm="nextid", charset="UTF-8"`)
			http.Error(w, "Give the server's password, with any user name.", http.StatusUnauthorized)
		case a.Password == "" && a.LocalOnly && (!peer.Addr().Unmap().IsLoopback() || !isFixedHost(r.Host)):
			http.Error(w, "With no password, this page is only for this machine, as localhost or by its IP address. Set --requirepass.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isFixedHost refuses a name that another site could point at this machine, to read the page through a visitor's browser.
func isFixedHost(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host) != nil
}
