package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/sentinel"
	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/server"
)

// sentinelBuffers is plenty, since the sentinel port's requests and replies are all small.
const sentinelBuffers = 8 << 20

// A sentinelPort is a second server, on which clients ask which server to use.
type sentinelPort struct {
	*sentinel.Sentinel
	listeners []net.Listener
	server    *server.Server
}

// listenForSentinel must follow listen, which loads the certificate.
func (a *app) listenForSentinel() error {
	if a.config.Sentinel.Port == 0 {
		return nil
	}
	listeners, err := a.listenTCP(a.config.Sentinel.Port, "--sentinel-port")
	if a.config.TLS.Port != 0 {
		listeners = a.withTLS(listeners)
	}
	a.sentinel = &sentinelPort{listeners: listeners}
	return err
}

// prepareSentinel returns the commands that the main port needs for it.
func (a *app) prepareSentinel(b backend) []command.Family {
	if a.sentinel == nil {
		return nil
	}
	settings := a.config.Sentinel
	a.sentinel.Sentinel = sentinel.New(sentinel.Options{
		Name: settings.Name, SentinelPort: strconv.Itoa(settings.Port),
		Address: a.announcedAddress(b), HasAnyHost: !b.isShared && settings.AnnouncedHost == "",
		Health:   func() sentinel.Health { return a.health(b) },
		TurnAway: func() { a.server.DisconnectClients() },
		Broker:   pubsub.NewBroker(), Logger: a.log,
	})
	return []command.Family{a.sentinel.PeerFamily()}
}

// announcedAddress has the TLS port if there is one, since clients use TLS for both ports or for neither.
func (a *app) announcedAddress(b backend) sentinel.Address {
	host, _, _ := net.SplitHostPort(a.addresses[0])
	port := strconv.Itoa(cmp.Or(a.config.TLS.Port, a.config.Port))
	if b.isShared {
		contact, advertisedPort := b.member.Contact, ""
		host, advertisedPort, _ = net.SplitHostPort(contact.Address)
		if a.config.TLS.Port == 0 || contact.Certificate != nil {
			port = advertisedPort
		}
	}
	settings := a.config.Sentinel
	return sentinel.Address{Host: cmp.Or(settings.AnnouncedHost, host), Port: cmp.Or(settings.AnnouncedPort, port)}
}

func (a *app) health(b backend) sentinel.Health {
	switch {
	case (*a.readiness.Load())() != nil:
		return sentinel.Down
	case b.isShared && !b.member.ReachesEtcd():
		return sentinel.IDsOnly
	}
	return sentinel.Whole
}

// startSentinel comes once the main port is ready.
func (a *app) startSentinel(ctx context.Context, b backend) error {
	s := a.sentinel
	if s == nil {
		return nil
	}
	if b.isShared {
		stop, err := b.member.Peers().Follow(ctx, b.member.FolderID, s.meet)
		if err != nil {
			return fmt.Errorf("cannot list the cluster's servers: %w", err)
		}
		a.onStop(neverFailing(stop))
	}
	a.onStop(neverFailing(s.Start()))
	return a.serveSentinel()
}

func (a *app) serveSentinel() (err error) {
	a.reloadMu.Lock() // The main port already takes ACL LOAD.
	defer a.reloadMu.Unlock()
	s, settings := a.sentinel, maps.Clone(a.config.Shown)
	settings["port"] = s.SentinelPort
	maxClients, _ := a.clientLimits()
	s.server, err = server.New(server.Options{
		SentinelName: s.Name, Families: []command.Family{s.Family()}, Broker: s.Broker,
		Users: a.users.Load(), ProtectedMode: a.config.ProtectedMode,
		MaxClients: maxClients, BufferBytes: sentinelBuffers, StallTimeout: a.config.StallTimeout,
		Version: Version(), Settings: settings, Logger: a.log,
	})
	if err != nil {
		return err
	}
	a.drainOnStop(s.server.Shutdown)
	for _, listener := range s.listeners {
		s.server.Serve(listener)
	}
	return nil
}

func (s *sentinelPort) meet(link *peer.Link) func(context.Context) {
	return s.Meet(link.Address, func(ctx context.Context) (string, error) {
		reply, err := link.Ask(ctx, []byte(sentinel.StatusCommand))
		if errors.Is(err, peer.ErrUnknownCommand) {
			err = sentinel.ErrAbsent
		}
		return reply, err
	})
}
