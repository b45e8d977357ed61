package app

import (
	"net"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/api"
	"github.com/nextid-project/nextid/server"
)

// browserBuffers is ample, since a request for a link fits a pooled buffer.
const browserBuffers = 16 << 20

// listenForAPI returns nil if the API is off. It follows listen, which loads the certificates.
func (a *app) listenForAPI() (net.Listener, error) {
	if a.config.APIAddr == "" {
		return nil, nil
	}
	listener, err := a.bind("tcp", a.config.APIAddr, "--api-addr")
	if err != nil || !a.config.APITLS {
		return listener, err
	}
	return a.withTLS([]net.Listener{listener})[0], nil
}

// serveAPI uses the server of the Redis clients, so that the two share their users, limits and metrics.
func (a *app) serveAPI(listener net.Listener) {
	if listener != nil {
		a.server.ServeProtocol(listener, api.New(a.server.Commands(), a.metrics).Service())
	}
}

// serveBrowsers gives redirects a server of their own,
// so that the public cannot take the clients' connections or loops.
func (a *app) serveBrowsers(listener net.Listener, redirects *command.Service) error {
	_, maxBrowsers := a.clientLimits()
	browsers, err := server.New(server.Options{
		MaxClients:   maxBrowsers,
		BufferBytes:  browserBuffers,
		StallTimeout: redirects.RequestTimeout,
		EventLoops:   a.config.EventLoops,
		BusyPoll:     a.config.BusyPoll,
		Logger:       a.log,
	})
	if err != nil {
		return err
	}
	a.drainOnStop(browsers.Shutdown)
	browsers.ServeProtocol(listener, redirects)
	return nil
}
