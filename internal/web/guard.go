package web

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

var (
	errReadOnly = errors.New("the page is read-only, since the server has --http-read-only")
	errRemote   = errors.New("with no password, the page acts only from the server's machine; set --requirepass")
)

// Access says who may see data, and who may change it.
type Access struct {
	// LogIn gives the user whom a name and a password stand for. Both are empty if the request has none.
	LogIn func(name, password string) (user string, ok bool)
	// While IsOpen holds, the default user needs no password, and LocalOnly turns other machines away.
	IsOpen    func() bool
	LocalOnly bool
	ReadOnly  bool
}

// CheckAction says why a request that has logged in may change nothing, or nil.
func (a Access) CheckAction(r *http.Request) error {
	user, _, _ := r.BasicAuth()
	_, hasNoPassword := a.LogIn(user, "")
	switch {
	case a.ReadOnly:
		return errReadOnly
	case hasNoPassword && (isProxied(r) || !isLocal(r)):
		return errRemote
	}
	return nil
}

// isProxied matters because a proxy on this machine makes everyone look local.
// One that does not say so shows in the address that the browser has for the page.
func isProxied(r *http.Request) bool {
	page := cmp.Or(r.Header.Get("Origin"), r.Referer())
	isElsewhere := page != "" && !strings.HasPrefix(page+"/", "http://"+r.Host+"/")
	return isElsewhere || r.Header.Get("Forwarded")+r.Header.Get("X-Forwarded-For")+r.Header.Get("X-Real-Ip") != ""
}

func isLocal(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	return peer.Addr().Unmap().IsLoopback() && IsFixedHost(r.Host)
}

// guard leaves the user's own name in the request, for next to run commands with.
func (a Access) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, password, _ := r.BasicAuth()
		user, isKnown := a.LogIn(name, password)
		switch {
		case a.LocalOnly && a.IsOpen() && !isLocal(r):
			http.Error(w, "With no password, this page is only for this machine, "+
				"as localhost or by its IP address. Set --requirepass.", http.StatusForbidden)
		case !isKnown:
			w.Header().Set("WWW-Authenticate", `Basic realm="nextid", charset="UTF-8"`)
			http.Error(w, "Give a user's name and password, or the server's password with any name.",
				http.StatusUnauthorized)
		default:
			r = r.Clone(r.Context())
			r.SetBasicAuth(user, password)
			next.ServeHTTP(w, r)
		}
	})
}

// IsFixedHost is false for a name that another site could point at this machine, to read the page through a
// visitor's browser.
func IsFixedHost(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host) != nil
}
