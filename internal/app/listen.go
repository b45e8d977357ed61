package app

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/app/tlsfiles"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web"
	"github.com/nextid-project/nextid/internal/web/console"
)

const maxHTTPClients = 128

// listen opens the listeners for Redis clients.
func (a *app) listen() ([]net.Listener, error) {
	listeners, err := a.listenTCP(a.config.Port, "--port")
	if err != nil {
		return nil, err
	}
	if a.config.TLS.Port != 0 {
		config, err := loadTLS(a.config.TLS)
		if err != nil {
			return nil, err
		}
		a.certificate = &config.Certificates[0]
		a.clientTLS.Set(config)
		plain, err := a.listenTCP(a.config.TLS.Port, "--tls-port")
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, a.withTLS(plain)...)
	}
	if path := a.config.UnixSocket; path != "" {
		removeStaleSocket(path)
		listener, err := a.bind("unix", path, "--unixsocket")
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

func (a *app) withTLS(plain []net.Listener) (listeners []net.Listener) {
	for _, listener := range plain {
		listeners = append(listeners, tls.NewListener(listener, a.clientTLS.ForListener(command.PeerUser)))
	}
	return listeners
}

func (a *app) listenTCP(port int, flag string) (listeners []net.Listener, err error) {
	if port == 0 {
		return nil, nil
	}
	for _, host := range a.config.Bind {
		// As in redis.conf, a leading dash marks an address that the machine may not have.
		host, optional := strings.CutPrefix(host, "-")
		listener, err := a.bind(networkOf(host), net.JoinHostPort(strings.Trim(host, "[]*"), strconv.Itoa(port)), flag)
		if err == nil {
			listeners = append(listeners, listener)
		} else if !optional || errors.Is(err, syscall.EADDRINUSE) {
			return nil, err
		}
	}
	if len(listeners) == 0 {
		return nil, errors.New("this machine has none of the addresses in --bind")
	}
	return listeners, nil
}

// networkOf keeps an IP address to its own family, so that 0.0.0.0 and :: can both be bound.
func networkOf(host string) string {
	switch ip := net.ParseIP(strings.Trim(host, "[]*")); {
	case ip == nil:
		return "tcp"
	case ip.To4() != nil:
		return "tcp4"
	}
	return "tcp6"
}

func (a *app) bind(network, address, flag string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w; stop the program that has it, or choose another with %s",
			address, syscall.EADDRINUSE, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s, for %s: %w", address, flag, err)
	}
	a.onStop(func() error {
		_ = listener.Close() // Whoever served it has usually closed it already.
		return nil
	})
	return listener, nil
}

// removeStaleSocket removes the socket file that a killed server leaves, and nothing else.
func removeStaleSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // If it stays, listening reports it.
	}
}

func loadTLS(settings conf.TLS) (*tls.Config, error) {
	config, err := tlsfiles.Load(settings.CAFile, settings.CertFile, settings.KeyFile)
	if err != nil || settings.CAFile == "" {
		return config, err
	}
	config.ClientAuth = map[string]tls.ClientAuthType{
		"yes": tls.RequireAndVerifyClientCert, "optional": tls.VerifyClientCertIfGiven, "no": tls.NoClientCert,
	}[settings.AuthClients]
	return config, nil
}

func (a *app) serveHTTP() error {
	if a.config.HTTPAddr == "" {
		return nil
	}
	listener, err := a.bind("tcp", a.config.HTTPAddr, "--http-addr")
	if err != nil {
		return err
	}
	ready := func() error { return (*a.readiness.Load())() }
	// The page cannot ask for a client's certificate, so it must not be a way round that.
	access := web.Access{
		LogIn: a.logInToPage, IsOpen: func() bool { return a.users.Load().IsOpen() },
		LocalOnly: a.config.ProtectedMode || a.config.TLS.CAFile != "", ReadOnly: a.config.HTTPReadOnly,
	}
	// They come out of the descriptors that clientLimits holds back, most of which are for the store.
	maxClients := min(maxHTTPClients, descriptorLimit()/8)
	page := console.Page(console.Options{Source: a.page.Load, CheckAction: access.CheckAction, Logger: a.log})
	httpServer := web.NewServer(a.metrics, ready, page, access, maxClients, a.log)
	go func() {
		if err := httpServer.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.log.Error("the HTTP listener failed", "error", err)
		}
	}()
	a.onStop(httpServer.Close)
	return nil
}

// logInToPage takes a name that is no user's for the default user's,
// since a browser asks for one even where there are no users.
func (a *app) logInToPage(name, password string) (userName string, ok bool) {
	users, isAnonymous := a.users.Load(), name+password == ""
	if users.Named(name) == nil {
		name = acl.DefaultUser
	}
	user := users.LogIn(name, []byte(password))
	// A browser offers to log in only when it is refused, so a default user with limits must be named.
	return name, user != nil && (user.Permissions == nil || !isAnonymous)
}

func (a *app) mayRead(userName, key string) bool {
	user := a.users.Load().Named(userName)
	return user.IsOn() && user.Permissions.Has(command.Need{Permission: command.ToRead, Name: []byte(key)})
}
