package conf

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// longestPrefix leaves a commit within etcd's limit on a request.
const longestPrefix = 96

// Etcd is the settings of a cluster. There are no Endpoints if the server is alone, or has a [Cluster].
type Etcd struct {
	// Endpoints are each a host and a port.
	Endpoints []string
	// Prefix ends with a slash.
	Prefix                    string
	TLS                       bool
	CAFile, CertFile, KeyFile string
	User, Password            string
	Lease                     time.Duration
	// KeysSpace, LinksSpace, JobsSpace and SeriesSpace are how many bytes of etcd those may take.
	KeysSpace, LinksSpace, JobsSpace, SeriesSpace int64
}

func (s *settings) declareCluster() {
	e := &s.Etcd
	s.add("etcd", "",
		"in place of cluster, use an etcd that you run, with these members, such as a:2379,b:2379 or https://a:2379",
		text(&s.endpoints, "addresses"))
	s.add("etcd-prefix", "/nextid/", "where in etcd the cluster keeps its keys", text(&e.Prefix, "prefix"))
	s.add("advertise", "", "where the cluster's other servers reach this one (default: the bind address and port)",
		text(&s.Advertise, "host:port"))
	s.add("etcd-grace", "30s",
		"how long IDs go on while etcd is down; after a crash they may be dated about as far ahead",
		duration(&s.grace, time.Second, time.Hour))
	s.add("etcd-lease", "10s", "how long a server that has gone silent keeps its node ID",
		duration(&e.Lease, 2*time.Second, 10*time.Minute))
	s.add("etcd-keys-space", "512mb",
		"how much of etcd the keys may take: strings, locks, and the records of sequences and filters",
		size(&e.KeysSpace, 1))
	s.add("etcd-links-space", "512mb",
		"how much of etcd the links may take, which leaves the rest of its quota for IDs and locks",
		size(&e.LinksSpace, 1))
	s.add("etcd-jobs-space", "256mb", "how much of etcd the jobs may take, including those that are done",
		size(&e.JobsSpace, 1))
	s.add("etcd-series-space", "128mb", "how much of etcd the series may take: their counts, and the ledgers' entries",
		size(&e.SeriesSpace, 1))
	s.add("etcd-ca-cert-file", "", "the authorities that sign etcd's certificates; this turns TLS on", path(&e.CAFile))
	s.add("etcd-cert-file", "", "a client certificate for etcd, in PEM", path(&e.CertFile))
	s.add("etcd-key-file", "", "that certificate's private key, in PEM", path(&e.KeyFile))
	s.add("etcd-user", "", "the user to log in to etcd as", text(&e.User, "name"))
	s.add("etcd-password", "", "that user's password", secret(&e.Password))
	s.add("etcd-password-file", "", "a file that holds that password", path(&s.etcdPasswordFile))
}

func (s *settings) finishCluster() error {
	e := &s.Etcd
	if err := errors.Join(s.finishEndpoints(), s.finishBuiltInCluster()); err != nil {
		return err
	}
	if len(e.Endpoints)+len(s.Cluster.List) == 0 {
		return s.needsNoEtcd()
	}
	if err := readPassword("etcd-password", s.etcdPasswordFile, &e.Password); err != nil {
		return err
	}
	if !strings.HasSuffix(e.Prefix, "/") { // Otherwise one cluster's prefix could begin another's keys.
		e.Prefix += "/"
	}
	host, port, noPort := net.SplitHostPort(s.Advertise)
	if noPort != nil {
		host, port = strings.Trim(s.Advertise, "[]"), "1"
	}
	switch {
	case len(e.Prefix) > longestPrefix:
		return fmt.Errorf("etcd-prefix may have at most %d bytes", longestPrefix)
	case (e.User == "") != (e.Password == ""):
		return errors.New("etcd-user and etcd-password go together")
	case (e.CertFile == "") != (e.KeyFile == ""):
		return errors.New("etcd-cert-file and etcd-key-file go together")
	case s.flags.Changed("ceiling-window"):
		return errors.New("in a cluster, etcd-grace sets the ceiling window; leave ceiling-window out")
	case s.Port == 0 && s.TLS.Port == 0:
		return errors.New("a server in a cluster needs a port or a tls-port, for the others to reach it")
	case !isPort(port) || !isHost(host) || net.ParseIP(host).IsUnspecified():
		return fmt.Errorf("advertise must be a host, or a host and port, that the other servers can reach, not %.80q",
			s.Advertise)
	}
	// The ceiling is raised each second, so it may be a second old when etcd goes.
	s.Generator.Window = s.maxAhead + s.grace + time.Second
	return nil
}

func (s *settings) finishEndpoints() error {
	e := &s.Etcd
	e.TLS = e.CAFile+e.CertFile != ""
	saysPlain := false
	for endpoint := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(s.endpoints), ",", " ")) {
		endpoint, isTLS := strings.CutPrefix(strings.TrimSuffix(endpoint, "/"), "https://")
		endpoint, isPlain := strings.CutPrefix(endpoint, "http://")
		e.TLS, saysPlain = e.TLS || isTLS, saysPlain || isPlain
		host, port, err := net.SplitHostPort(endpoint)
		if err != nil {
			host, port = strings.Trim(endpoint, "[]"), "2379"
		}
		if host == "" || !isHost(host) || !isPort(port) { // It is not quoted, since it may hold a password.
			return errors.New("etcd takes a list of host:port, or of http:// or https:// " +
				"addresses with no user or path")
		}
		e.Endpoints = append(e.Endpoints, net.JoinHostPort(host, port))
	}
	switch {
	case e.TLS && saysPlain:
		return errors.New("etcd has an http:// address, but TLS is asked for too")
	case len(e.Endpoints) == 0 && s.flags.Changed("etcd"):
		return errors.New("etcd is empty; to run alone, leave it out")
	}
	return nil
}

// needsNoEtcd keeps a server that was meant for a cluster from running alone, where its IDs could collide.
func (s *settings) needsNoEtcd() (err error) {
	defaults := newSettings().flags
	s.flags.VisitAll(func(flag *pflag.Flag) {
		isForCluster := strings.HasPrefix(flag.Name, "etcd-") || flag.Name == "advertise"
		if isForCluster && flag.Value.String() != defaults.Lookup(flag.Name).Value.String() {
			err = fmt.Errorf("%s is for a cluster, but etcd is not set, and nor is cluster", flag.Name)
		}
	})
	return err
}

func isHost(host string) bool {
	return net.ParseIP(host) != nil || !strings.ContainsAny(host, ":/@?#*= \t")
}

func isPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}
