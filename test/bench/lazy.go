//go:build linux

package main

import "sync"

// A lazy is a server that starts when a row first needs it, so that the rows which --only leaves out cost nothing.
type lazy func() (target, error)

func (b *bench) nextid(args ...string) lazy {
	return sync.OnceValues(func() (target, error) { return b.startNextid(args...) })
}

// redis has no persistence, unless args turn it on.
func (b *bench) redis(args ...string) lazy {
	return sync.OnceValues(func() (target, error) { return b.startRedis(args...) })
}

// durableRedis is as safe as nextid.
func (b *bench) durableRedis() lazy {
	return b.redis("--appendonly", "yes", "--appendfsync", "always")
}

// etcd gives an address.
func (b *bench) etcd() func() (string, error) { return sync.OnceValues(b.startEtcd) }

func (b *bench) member(etcd func() (string, error), args ...string) lazy {
	return sync.OnceValues(func() (target, error) {
		address, err := etcd()
		if err != nil {
			return target{}, err
		}
		return b.startNextid(append([]string{"--etcd", address}, args...)...)
	})
}

// prepared runs prepare once on the server, and on its twin.
func (l lazy) prepared(prepare func(target) error) lazy {
	return sync.OnceValues(func() (target, error) {
		server, err := l()
		if err == nil {
			err = prepare(server)
		}
		if err == nil && server.twin != nil {
			err = prepare(*server.twin)
		}
		return server, err
	})
}

// asked is prepared by commands.
func (l lazy) asked(commands ...string) lazy {
	return l.prepared(func(server target) error { return server.ask(commands...) })
}

// filled is prepared by a request for each of so many numbers, as in [target.fillNumbered].
func (l lazy) filled(count int, request string) lazy {
	return l.prepared(func(server target) error { return server.fillNumbered(count, request) })
}

func (l lazy) dial() (target, conn, error) {
	server, err := l()
	if err != nil {
		return target{}, conn{}, err
	}
	c, err := server.dial()
	return server, c, err
}

// trial starts the server before any timing begins.
func (l lazy) trial(of func(target) trial) trial {
	return func() (float64, error) {
		server, err := l()
		if err != nil {
			return 0, err
		}
		return of(server)()
	}
}

// A side is a contender whose server may not have started.
type side struct {
	server  lazy
	command string
	before  []string
}

func (s side) start() (contender, error) {
	server, err := s.server()
	return contender{server, s.command, s.before}, err
}
