package api

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"unsafe"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web"
	"github.com/nextid-project/nextid/internal/web/httpwire"
)

const (
	// smallBody is what anyone may send, and what is read on an event loop.
	smallBody   = 64 << 10
	largestBody = 16 << 20
)

var (
	errLargeBody = httpwire.WithStatus(http.StatusRequestEntityTooLarge,
		command.Errorf("the body may have at most %d MiB", largestBody>>20))
	errLoginForm = command.NotLoggedIn.Errorf("Authorization must be Basic, with a user and a password, " +
		"or Bearer, with the default user's password")
	errOtherSite = denied("a browser must show that a request comes from no other site, " +
		"which it does only over HTTPS or to localhost")
	errHostName = denied("with no password, the API answers only as localhost or by an IP address; set --requirepass")
)

func denied(reason string) error { return command.Denied.Errorf("%s", reason) }

// CheckBody implements httpwire.Site.
func (*API) CheckBody(x *httpwire.Exchange, size int) error {
	switch {
	case size <= smallBody:
		return nil
	case size > largestBody:
		return errLargeBody
	}
	return logIn(x)
}

func logIn(x *httpwire.Exchange) error {
	login, err := loginOf(x)
	if err != nil {
		return err
	}
	return x.LogIn(login)
}

func loginOf(x *httpwire.Exchange) (command.Login, error) {
	scheme, secret, _ := bytes.Cut(x.Header.Peek("Authorization"), []byte(" "))
	secret = bytes.TrimLeft(secret, " ")
	switch {
	case len(scheme) == 0:
		return command.Login{}, nil
	case command.IsWord(scheme, "BEARER"):
		return command.Login{Password: secret}, nil
	case command.IsWord(scheme, "BASIC"):
		pair, err := base64.StdEncoding.AppendDecode(nil, secret)
		if user, password, isPair := bytes.Cut(pair, []byte(":")); err == nil && isPair {
			return command.Login{User: string(user), Password: password}, nil
		}
	}
	return command.Login{}, errLoginForm
}

// call runs a command as the request's user.
func call(x *httpwire.Exchange, words [][]byte) (reply []byte, err error) {
	login, err := loginOf(x)
	if err != nil {
		return nil, err
	}
	return x.Call(login, words)
}

// checkOrigin keeps other sites' pages out. A GET uses values up, so it gets the same check as a POST.
func checkOrigin(x *httpwire.Exchange) error {
	// Another site can point a name of its own at this machine, and is then the same origin.
	if host := x.Header.Host(); len(host) > 0 && x.IsProtected() && !isFixedHost(host) {
		return errHostName
	}
	switch string(x.Header.Peek("Sec-Fetch-Site")) {
	case "same-origin", "none":
		return nil
	case "":
		// Over plain HTTP, the GET of an image says nothing of its page. Some tools call themselves Mozilla too,
		// but name no language.
		isBrowser := bytes.HasPrefix(x.Header.UserAgent(), []byte("Mozilla/")) &&
			len(x.Header.PeekAll("Accept-Language")) > 0
		if !isBrowser && len(x.Header.Peek("Origin")) == 0 {
			return nil
		}
	}
	return errOtherSite
}

// isFixedHost spares each request a copy of its host.
func isFixedHost(host []byte) bool { return web.IsFixedHost(unsafe.String(&host[0], len(host))) }
