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
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/job"
	"github.com/nextid-project/nextid/internal/feature/link"
	"github.com/nextid-project/nextid/internal/feature/node"
)

// collections are the parts of etcd that have a head.
var collections = []string{link.Collection, job.Collection}

func (a *app) joinCluster(ctx context.Context, dir *datadir.Dir, ids *id.IDs) (backend, error) {
	if err := a.refuseUnmovedFolder(ctx, dir); err != nil {
		return backend{}, err
	}
	options, err := a.memberOptions(dir, ids)
	if err != nil {
		return backend{}, err
	}
	where := a.config.Cluster.List
	if a.clusterPort != nil {
		err = a.useBuiltInEtcd(ctx, dir, &options)
	} else {
		where, err = options.Etcd.Endpoints, refuseBuiltInFolder(ctx, dir)
		if isLoopback(options.Contact.Address) && !isLoopback(where[0]) {
			a.log.Warn("servers on other machines cannot reach this one's filters; set --bind or --advertise",
				"advertise", options.Contact.Address)
		}
	}
	if err != nil {
		return backend{}, err
	}
	m, err := member.Join(ctx, options)
	if err != nil {
		return backend{}, fmt.Errorf("cannot join the cluster at %s: %w", strings.Join(where, ","), err)
	}
	a.onStop(m.Leave)
	a.metrics.MustRegister(m.Metrics()...)
	a.log.Info("joined the cluster",
		"prefix", options.Etcd.Prefix, "advertise", options.Contact.Address, "folder", dir.ID)
	b := backend{
		engine: m.Engine(), engines: map[string]engine.Engine{}, clock: a.clock, isShared: true, member: m,
		roster: clusterRoster{m}, peerPassword: options.Contact.Password,
		highWaterMark: m.HighWaterMark, format: m, setAside: nodeid.SetAside,
	}
	for _, name := range collections {
		b.engines[name] = m.Engine().Fork()
	}
	return b, nil
}

func (a *app) refuseUnmovedFolder(ctx context.Context, dir *datadir.Dir) error {
	mark, err := id.MarkStore(dir.Engine).Load(ctx)
	if err != nil || mark.Ceiling.IsZero() {
		return err
	}
	isClusters, err := member.HasFolder(ctx, dir.Engine)
	if err != nil || isClusters {
		return err
	}
	return fmt.Errorf("%s holds a single server's data, which the cluster does not know; "+
		"run `nextid cluster move` with the same settings first, or use a new --dir", a.config.Dir)
}

func (a *app) memberOptions(dir *datadir.Dir, ids *id.IDs) (options member.Options, err error) {
	options = member.Options{
		Lease: a.config.Etcd.Lease, Collections: collections, Folder: dir.Engine, FolderID: dir.ID,
		Version: Version(), Generator: a.generatorConfig(), NodeIsFixed: a.config.IsGiven("node-id"), Issuer: ids,
		HasFilters: a.hasHadFilters, Dialer: peer.Dialer{Certificate: a.clientTLS.ClientCertificate},
		OnlyJoins: a.config.RequireData, Clock: a.clock, Logger: a.log,
	}
	if node := a.config.Backfill.Node; node != id.NoBackfill {
		options.NodesSetAside = []int64{node}
	}
	options.Etcd, err = etcdOptions(a.config.Etcd)
	if secure := options.Etcd.TLS; secure != nil {
		a.etcdTLS.Set(secure.Clone())
		secure.GetClientCertificate = a.etcdTLS.ClientCertificate
	}
	if err == nil {
		options.Contact, err = contactOf(a.config, a.certificate, a.publicHost)
	}
	return options, err
}

// A clusterRoster is a Member as NODES needs it.
type clusterRoster struct{ *member.Member }

func (r clusterRoster) Nodes(ctx context.Context) (nodes []node.Node, err error) {
	running, err := r.Member.Nodes(ctx)
	for _, each := range running {
		nodes = append(nodes, node.Node(each))
	}
	return nodes, err
}

func etcdOptions(settings conf.Etcd) (options etcd.Options, err error) {
	options = etcd.Options{
		Endpoints: settings.Endpoints, Prefix: settings.Prefix, Username: settings.User, Password: settings.Password,
	}
	if settings.TLS {
		options.TLS, err = tlsfiles.Load(settings.CAFile, settings.CertFile, settings.KeyFile)
	}
	return options, err
}

// contactOf works out where the other servers can reach this one.
func contactOf(
	config *conf.Config, certificate *tls.Certificate, publicHost func() (string, error),
) (peer.Contact, error) {
	host, port, err := net.SplitHostPort(config.Advertise)
	if err != nil {
		host, port = strings.Trim(config.Advertise, "[]"), strconv.Itoa(config.Port)
		if config.Port == 0 {
			port = strconv.Itoa(config.TLS.Port)
		}
	}
	if host == "" {
		if host, err = reachableHost(config, publicHost); err != nil {
			return peer.Contact{}, fmt.Errorf("cannot tell this server's address: %w; give it with --advertise", err)
		}
	}
	contact := peer.Contact{Address: net.JoinHostPort(host, port), Password: rand.Text()}
	if config.Port == 0 || port == strconv.Itoa(config.TLS.Port) {
		digest := sha256.Sum256(certificate.Certificate[0])
		contact.Certificate = digest[:]
	}
	return contact, nil
}

// reachableHost is the bound address, preferring one that is not loopback. For all addresses, it is the public host.
func reachableHost(config *conf.Config, publicHost func() (string, error)) (string, error) {
	var hosts []string
	for _, bound := range config.Bind {
		host := strings.Trim(bound, "-[]*")
		switch ip := net.ParseIP(host); {
		case host == "" || ip.IsUnspecified():
			return publicHost()
		case !isLoopback(net.JoinHostPort(host, "0")):
			return host, nil
		}
		hosts = append(hosts, host)
	}
	return hosts[0], nil
}

// publicHost is the one by which the cluster knows this server, or else the one that faces etcd.
func (a *app) publicHost() (string, error) {
	if a.clusterPort == nil {
		return hostFacing(a.config.Etcd.Endpoints)
	}
	host, _, err := net.SplitHostPort(a.clusterPort.address)
	return host, err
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
