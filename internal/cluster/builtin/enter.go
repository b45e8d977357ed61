package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/cluster/etcdchild"
	"github.com/nextid-project/nextid/internal/syncx"
)

const childPoll = 10 * time.Millisecond

// An entry is how a server that is starting gets into its cluster.
type entry int

const (
	wait entry = iota
	found
	join
	resume
)

// errMayNotFound is no refusal, since a survivor that is not in the list may yet call.
var errMayNotFound = errors.New("all the servers in the list have empty data folders, and --require-data is set; " +
	"mount their disks, or if this is a new cluster, leave --require-data out for its first start")

// A refusal is an error that waiting will not mend.
type refusal struct{ error }

// chooseEntry decides from a survey of the list and of the server's own address. With wait, the error says for what.
func (own hello) chooseEntry(answers []answer) (entry, findings, error) {
	f := own.judge(answers)
	atOwnAddress := answers[slices.IndexFunc(answers, func(a answer) bool { return a.asked == own.Address })]
	isNew, isFounded := len(own.Lineage) == 0, len(f.latest.Lineage) > 0
	strangers := slices.DeleteFunc(slices.Clone(own.List), func(address string) bool {
		return address == own.Address || slices.Contains(f.latest.Known, address)
	})
	switch {
	case atOwnAddress.err == nil && atOwnAddress.Process != own.Process:
		return wait, f, refusal{fmt.Errorf("another server answers at %s; "+
			"give this one its own address with --cluster-addr", own.Address)}
	case f.listedConflicts > len(own.List)/2:
		return wait, f, refusal{findings{conflicts: f.conflicts}.waitingFor()}
	case isFounded && len(strangers) > 0:
		return wait, f, refusal{fmt.Errorf("the list disagrees with the cluster, which knows %s but not %s; "+
			"a new server joins with the list that the others have, and its own address as --cluster-addr",
			strings.Join(f.latest.Known, ", "), strings.Join(strangers, ", "))}
	case !isNew:
		return resume, f, nil
	case atOwnAddress.err != nil: // It would otherwise take the place of a member that may be elsewhere.
		return wait, f, fmt.Errorf("this server cannot reach itself at %s: %w", own.Address, atOwnAddress.err)
	case isFounded && len(f.conflicts) == 0:
		return join, f, nil
	case f.waitingFor() != nil:
		return wait, f, f.waitingFor()
	case own.Address == own.List[0]:
		return found, f, nil
	}
	return wait, f, fmt.Errorf("all are there, and %s is to found the cluster", own.List[0])
}

// enter tries once to make the server's state that of its cluster, and starts the member if it has one.
func (k *keeper) enter(ctx context.Context) error {
	own := k.hello()
	how, f, err := own.chooseEntry(k.survey(ctx, union(k.List, []string{k.Address}, own.Voters)))
	switch how {
	case wait:
	case found:
		if k.OnlyJoins {
			return errMayNotFound
		}
		err = k.found(ctx)
	case join, resume:
		err = k.follow(ctx, f.latest)
	}
	if err == nil && how == resume && etcdchild.HasLog(k.Dir) {
		k.startChild(k.current().Lineage.name(), etcdchild.Bootstrap{})
	}
	return err
}

// found tells nobody of the cluster until its first member runs, so a founding that is cut short begins again.
func (k *keeper) found(ctx context.Context) error {
	founded := state{Lineage: lineage{}.renamed(), Voters: []string{k.Address}, Known: k.List}
	if err := k.discardMember(); err != nil {
		return refusal{err}
	}
	k.port.SetCluster(founded.Lineage.name())
	k.startChild(founded.Lineage.name(), etcdchild.Bootstrap{Founds: true})
	if err := awaitServing(ctx, k.child.Load()); err != nil {
		return refusal{err}
	}
	k.setEndpoints(founded.Voters)
	k.isFounder = true
	k.Logger.Info("founded the cluster")
	return k.save(ctx, founded)
}

// follow takes what a survey has found. A member from before the cluster's present name is of no use, and is deleted.
func (k *keeper) follow(ctx context.Context, latest state) error {
	if own := k.current(); len(latest.Lineage) > len(own.Lineage) {
		if len(own.Lineage) > 0 {
			k.Logger.Warn("the cluster has been rebuilt; dropping this server's copy of etcd, and joining again")
		}
		if err := k.discardMember(); err != nil {
			return err
		}
		if err := k.save(ctx, latest); err != nil {
			return err
		}
		k.port.SetCluster(latest.Lineage.name())
	}
	k.setEndpoints(latest.Voters)
	return nil
}

func awaitServing(ctx context.Context, child *etcdchild.Supervisor) error {
	for !child.Report().Serves {
		if err := child.Failure(); err != nil {
			return fmt.Errorf("etcd does not start: %w", err)
		}
		if !syncx.Sleep(ctx, childPoll) {
			return errors.New("interrupted while etcd was starting")
		}
	}
	return nil
}
