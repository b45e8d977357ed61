package app

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/app/tlsfiles"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

func (a *app) joinCluster(ctx context.Context, dir *datadir.Dir, ids *id.IDs) (backend, error) {
	b := backend{clock: clock.New(machine())}
	mark, err := id.MarkStore(dir.Store).Load(ctx)
	if err != nil {
		return b, err
	}
	if !mark.Ceiling.IsZero() && cluster.RefuseFolder(ctx, dir.Store) == nil {
		return b, fmt.Errorf("%s holds a single server's data, which the cluster does not know; "+
			"run `nextid cluster move` with the same settings first, or use a new --dir", a.config.Dir)
	}
	options := cluster.Options{
		Lease: a.config.Etcd.Lease, Folder: dir.Store, FolderID: dir.ID, Certificate: a.certificate, Version: Version(),
		Generator: a.generatorConfig(), NodeIsFixed: a.config.IsGiven("node-id"), Issuer: ids, Clock: b.clock, Logger: a.log,
		HasFilters: func() bool { return a.space.Load() != nil && a.space.Load().HasHadFilters() },
	}
	if options.Etcd, err = etcdOptions(a.config.Etcd); err != nil {
		return b, err
	}
	if options.Contact, err = contactOf(a.config, a.certificate); err != nil {
		return b, err
	}
	if isLoopback(options.Contact.Address) && !isLoopback(options.Etcd.Endpoints[0]) {
		a.log.Warn("servers on other machines cannot reach this one's filters; set --bind or --advertise", "advertise", options.Contact.Address)
	}
	member, err := cluster.Join(ctx, options)
	if err != nil {
		return b, fmt.Errorf("cannot join the cluster at %s: %w", strings.Join(a.config.Etcd.Endpoints, ","), err)
	}
	a.onStop(member.Leave)
	a.metrics.MustRegister(member.Metrics()...)
	a.log.Info("joined the cluster", "prefix", options.Etcd.Prefix, "advertise", options.Contact.Address, "folder", dir.ID)
	b.store, b.roster, b.cluster, b.peerPassword = member.Store(), member, member, options.Contact.Password
	b.mark = member.Mark
	return b, nil
}

func etcdOptions(settings conf.Etcd) (options etcdstore.Options, err error) {
	options = etcdstore.Options{Endpoints: settings.Endpoints, Prefix: settings.Prefix, Username: settings.User, Password: settings.Password}
	if settings.TLS {
		options.TLS, err = tlsfiles.Load(settings.CAFile, settings.CertFile, settings.KeyFile)
	}
	return options, err
}

// contactOf works out where the other servers can reach this one.
func contactOf(config *conf.Config, certificate *tls.Certificate) (cluster.Contact, error) {
	host, port, err := net.SplitHostPort(config.Advertise)
	if err != nil {
		if host, port = strings.Trim(config.Advertise, "[]"), strconv.Itoa(config.Port); config.Port == 0 {
			port = strconv.Itoa(config.TLS.Port)
		}
	}
	if host == "" {
		if host, err = reachableHost(config); err != nil {
			return cluster.Contact{}, fmt.Errorf("cannot tell this server's address: %w; give it with --advertise", err)
		}
	}
	contact := cluster.Contact{Address: net.JoinHostPort(host, port), Password: rand.Text()}
	if config.Port == 0 || port == strconv.Itoa(config.TLS.Port) {
		digest := sha256.Sum256(certificate.Certificate[0])
		contact.Certificate = digest[:]
	}
	return contact, nil
}

// reachableHost is the bound address, preferring one that is not loopback. For all addresses, it is the one that faces etcd.
func reachableHost(config *conf.Config) (string, error) {
	var hosts []string
	for _, bound := range config.Bind {
		host := strings.Trim(bound, "-[]*")
		switch ip := net.ParseIP(host); {
		case host == "" || ip.IsUnspecified():
			return hostFacing(config.Etcd.Endpoints)
		case !isLoopback(net.JoinHostPort(host, "0")):
			return host, nil
		}
		hosts = append(hosts, host)
	}
	return hosts[0], nil
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// hostFacing sends nothing: to connect a UDP socket only picks a route.
func hostFacing(endpoints []string) (host string, err error) {
	for _, endpoint := range endpoints {
		conn, dialErr := net.Dial("udp", endpoint)
		if dialErr == nil {
			return conn.LocalAddr().(*net.UDPAddr).IP.String(), conn.Close()
		}
		err = errors.Join(err, dialErr)
	}
	return "", err
}
