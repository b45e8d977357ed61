// Package etcdchild runs a member of etcd as a child of this binary, since etcd ends its process when a write fails.
//
// The parent sends a Spec on the child's standard input, and the child answers with a Report each second.
// Its invariants are these.
//
//   - The child ends at once when its standard input does, so it never outlives its parent.
//   - It listens only on loopback, on a port that the system picks, and only for holders of the secret.
//   - A Spec founds or joins a cluster at most once. If the member's log is lost afterwards, the child
//     fails to start, so a member never votes without the memory of its earlier votes.
package etcdchild

import (
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// Argument is the only one with which the binary is such a child.
const Argument = "etcd-member"

const reportPeriod = time.Second

// A Spec is all that the child needs.
type Spec struct {
	Dir string
	// Address is the parent's cluster port, which relays to the child.
	Address         string
	Cluster, Secret string
	Quota           int64
	IsVerbose       bool
	Bootstrap       Bootstrap
}

// A Bootstrap is for the first start. With none, the member goes on from its log.
type Bootstrap struct {
	// Founds makes a new cluster of one.
	Founds bool
	// Joins has the addresses of all the members of a cluster to which this one has just been added.
	Joins []string
	// Rebuilds keeps the data, and drops all the other members.
	Rebuilds bool
}

// A Report is the child's state. It is zero while no child runs.
type Report struct {
	// Address and MemberID are set once the member has its log.
	Address  string
	MemberID uint64
	// Serves is set once it is a voter that has reached a majority, and so takes clients.
	Serves bool
	Leads  bool
	// IsRemoved is the last report of a member that has been removed from its cluster. No child follows it.
	IsRemoved bool
}

// HasLog reports whether a folder has a member's log.
func HasLog(dir string) bool { return wal.Exist(datadir.ToWALDir(filepath.Clean(dir))) }

// PeerURL is how etcd knows the member behind a cluster port.
func PeerURL(address string) string { return "https://" + address }
