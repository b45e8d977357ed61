package builtin

import (
	"context"
	"crypto/rand"
	"reflect"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/engine"
)

// stateKey is in the data folder's own engine.
const stateKey = "cluster/builtin"

// A state is what a data folder remembers of its cluster. It is zero until the server has founded or joined one.
type state struct {
	Address string   `json:"address"`
	Lineage lineage  `json:"lineage"`
	Voters  []string `json:"voters"`
	// Servers are those that had not been removed when this one last saw a majority.
	Servers []string `json:"servers,omitempty"`
	// Known has every address that has been in the cluster, or in the list that founded it.
	Known []string `json:"known"`
	// IsRebuilding is set from the start of a rebuild until its repair has ended.
	IsRebuilding bool `json:"rebuilding,omitempty"`
	// FormerVoters are those from before a rebuild, until the server has started after it.
	FormerVoters []string `json:"former_voters,omitempty"`
}

// beforeRebuild undoes a rebuild that no other server has heard of.
func (s state) beforeRebuild() state {
	if s.FormerVoters != nil {
		s.Lineage, s.Voters = s.Lineage[:len(s.Lineage)-1], s.FormerVoters
	}
	s.IsRebuilding, s.FormerVoters = false, nil
	return s
}

// A lineage has a cluster's names: one from its founding, and one from each rebuild.
type lineage []string

// name is the present one.
func (l lineage) name() string {
	if len(l) == 0 {
		return "none"
	}
	return l[len(l)-1]
}

// renamed has a new name, which can be a label in a host name.
func (l lineage) renamed() lineage { return append(slices.Clone(l), strings.ToLower(rand.Text())) }

// isRelated reports whether one of the two begins the other.
func (l lineage) isRelated(other lineage) bool {
	shared := min(len(l), len(other))
	return slices.Equal(l[:shared], other[:shared])
}

// HasFolder reports whether a data folder belongs to a cluster that runs its own etcd.
func HasFolder(ctx context.Context, folder engine.Engine) (bool, error) {
	_, exists, err := engine.Load[state](ctx, folder, stateKey)
	return exists, err
}

func (n *Node) current() state {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state
}

// save makes a state durable, and only then the current one.
func (n *Node) save(ctx context.Context, s state) error {
	s.Address = n.Address
	if reflect.DeepEqual(s, n.current()) {
		return nil
	}
	if err := engine.Save(ctx, n.Folder, stateKey, s); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.state = s
	return nil
}

func (n *Node) setEndpoints(endpoints []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.endpoints = endpoints
}

// union returns the addresses that are in any of the lists, sorted and without repeats.
func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
