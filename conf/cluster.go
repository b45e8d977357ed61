package conf

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultClusterPort = "7379"
	// With fewer in the list, one server that had lost its folder could found a second cluster too easily.
	fewestListed, mostListed = 3, 64
	shortestSecret           = 16
)

// Cluster is the settings of a cluster that runs its own etcd. They are all empty for any other server.
type Cluster struct {
	// List is sorted. Each entry is a host and a port, as are Addr and Bind if they are given.
	List       []string
	Addr, Bind string
	Secret     string
}

func (s *settings) declareBuiltInCluster() {
	c := &s.Cluster
	s.add("cluster", "",
		"form a cluster with these servers, this one among them, such as a:7379,b:7379,c:7379; "+
			"the ports are for their own traffic",
		text(&s.clusterList, "addresses"))
	s.add("cluster-addr", "",
		"where the others reach this server's cluster port (default: the entry of cluster that is this machine)",
		text(&c.Addr, "host:port"))
	s.add("cluster-bind", "",
		"where the cluster port listens "+
			"(default: cluster-addr if that is loopback, and otherwise its port on all addresses)",
		text(&c.Bind, "host:port"))
	s.add("cluster-secret", "", "what the servers of the cluster share, of at least 16 characters", secret(&c.Secret))
	s.add("cluster-secret-file", "", "a file that holds that secret", path(&s.clusterSecretFile))
}

func (s *settings) finishBuiltInCluster() (err error) {
	c, e := &s.Cluster, &s.Etcd
	if !s.flags.Changed("cluster") {
		if c.Addr+c.Bind+c.Secret+s.clusterSecretFile != "" {
			return errors.New("cluster-addr, cluster-bind and cluster-secret are for a cluster, but cluster is not set")
		}
		return nil
	}
	if c.List, err = parseClusterList(s.clusterList); err != nil {
		return err
	}
	if c.Addr != "" {
		if c.Addr, err = parseClusterAddress(c.Addr, c.List); err != nil {
			return fmt.Errorf("cluster-addr: %w", err)
		}
	}
	err = readPassword("cluster-secret", s.clusterSecretFile, &c.Secret)
	if errors.Is(err, errEmptyFile) {
		return fmt.Errorf("%w; copy the secret that the other servers have, "+
			"or for a new cluster make one with `openssl rand -hex 32`", err)
	}
	if err != nil {
		return err
	}
	c.Secret = strings.TrimSpace(c.Secret) // A variable that is made from a file may keep the file's line end.
	host, port, noPort := net.SplitHostPort(c.Bind)
	switch {
	case len(c.Secret) < shortestSecret:
		return fmt.Errorf("cluster needs a secret of at least %d characters, the same on each server; "+
			"make one with `openssl rand -hex 32 > secret`, and name it with cluster-secret-file", shortestSecret)
	case c.Bind != "" && (noPort != nil || !isHost(host) || !isPort(port)):
		return fmt.Errorf("cluster-bind must be a host and a port, such as 10.0.0.1:7379 or :7379, not %.80q", c.Bind)
	case !s.flags.Changed("etcd") && e.CAFile+e.CertFile+e.KeyFile+e.User+e.Password+s.etcdPasswordFile != "":
		return errors.New("etcd's certificates and user are for an etcd that you run yourself; " +
			"with cluster, the secret is enough")
	}
	return nil
}

func parseClusterList(text string) (list []string, err error) {
	for entry := range strings.FieldsSeq(strings.NewReplacer(",", " ", ";", " ").Replace(text)) {
		address, err := parseClusterAddress(entry, nil)
		if err != nil {
			return nil, fmt.Errorf("cluster: %w", err)
		}
		if slices.Contains(list, address) {
			return nil, fmt.Errorf("cluster has %s twice", address)
		}
		list = append(list, address)
		if len(list) > mostListed {
			break
		}
	}
	if len(list) < fewestListed || len(list) > mostListed {
		return nil, fmt.Errorf("cluster takes from %d to %d addresses, such as a:7379,b:7379,c:7379",
			fewestListed, mostListed)
	}
	slices.Sort(list)
	return list, nil
}

// parseClusterAddress gives each address one spelling.
// A host with no port has that of its entry in a list, or else the default.
func parseClusterAddress(text string, list []string) (string, error) {
	text = strings.ToLower(text)
	host, port, noPort := net.SplitHostPort(text)
	if noPort != nil {
		host, port = strings.Trim(text, "[]"), defaultClusterPort
	}
	ip, notIP := netip.ParseAddr(host)
	if notIP == nil {
		host = ip.Unmap().String()
	}
	isName := host != "" && strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
	number, notPort := strconv.ParseUint(port, 10, 16)
	if notIP != nil && !isName || ip.Zone() != "" || ip.Unmap().IsUnspecified() || notPort != nil || number == 0 {
		// It is not quoted, since it may hold a password.
		return "", errors.New("an address must be a host and a port that the other servers can reach, " +
			"such as a:7379, with no scheme or user")
	}
	isOtherHost := func(entry string) bool { return !strings.HasPrefix(entry, net.JoinHostPort(host, "")) }
	listed := slices.DeleteFunc(slices.Clone(list), isOtherHost)
	switch {
	case noPort != nil && len(listed) > 1:
		return "", fmt.Errorf("the list has %s more than once, so give the port too", host)
	case noPort != nil && len(listed) == 1:
		return listed[0], nil
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// Resolve spells an address as the List does.
func (c Cluster) Resolve(address string) (string, error) {
	return parseClusterAddress(strings.TrimSpace(address), c.List)
}
