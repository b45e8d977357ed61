package builtin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster/etcdchild"
	"github.com/nextid-project/nextid/internal/cluster/transport"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// needless is why a rebuild must not go on: the cluster can do without it, and would be split in two.
type needless struct{ error }

// Rebuild makes a stopped voter the cluster's only one. Its copy of etcd may lack the last commits, so no server can
// reach it, and its own does not start, until repair has succeeded. It needs no Address, and may be run again.
//
// The majority may come back at any time. So each run looks for it, and so does the server's first start.
func Rebuild(ctx context.Context, options Options, repair func(etcd.Options) error) error {
	n, err := newNode(ctx, options)
	if err != nil {
		return err
	}
	s := n.current()
	former := s.beforeRebuild()
	if !slices.Contains(former.Voters, n.Address) || !etcdchild.HasLog(n.Dir) {
		return fmt.Errorf("the data folder has no copy of etcd; rebuild from one of the voters %v", former.Voters)
	}
	err = n.checkRebuild(ctx)
	switch {
	case err != nil && s.FormerVoters == nil:
		return fmt.Errorf("%w; nothing was changed", err)
	case err != nil:
		return err
	case s.FormerVoters == nil:
		s.Lineage, s.Voters, s.FormerVoters = s.Lineage.renamed(), []string{n.Address}, s.Voters
	}
	s.IsRebuilding = true
	if err := n.save(ctx, s); err != nil {
		return err
	}
	if err := n.repairAlone(ctx, repair); err != nil {
		return fmt.Errorf("%w; the server will not start until this command has run to its end, "+
			"or the majority is back", err)
	}
	s.IsRebuilding = false
	return n.save(ctx, s)
}

// concludeRebuild comes before a start tells anybody of a rebuild. It gives up one that has become needless.
func (n *Node) concludeRebuild(ctx context.Context) error {
	s := n.current()
	if s.FormerVoters == nil {
		return nil
	}
	err := n.checkRebuild(ctx)
	if _, isNeedless := errors.AsType[needless](err); isNeedless {
		n.Logger.Warn("the cluster has gone on without this server's rebuild; dropping that, and joining again")
		return n.abandonRebuild(ctx)
	}
	if err != nil {
		return err
	}
	if s.IsRebuilding {
		return errors.New("a rebuild from this data folder has not finished; run `nextid cluster rebuild` again")
	}
	s.FormerVoters = nil
	return n.save(ctx, s)
}

// abandonRebuild first marks the rebuild as unfinished, so that a crash cannot leave one that has no copy of etcd.
func (n *Node) abandonRebuild(ctx context.Context) error {
	s := n.current()
	s.IsRebuilding = true
	if err := n.save(ctx, s); err != nil {
		return err
	}
	if err := n.discardMember(); err != nil {
		return err
	}
	n.setEndpoints(s.FormerVoters)
	return n.save(ctx, s.beforeRebuild())
}

// checkRebuild asks the other servers, as a member of the cluster that they know.
func (n *Node) checkRebuild(ctx context.Context) error {
	s := n.current()
	former := &Node{Options: n.Options, key: n.key, process: n.process, state: s.beforeRebuild()}
	return former.checkMajorityIsLost(ctx, s.FormerVoters == nil)
}

// checkMajorityIsLost counts this server only if it can vote, which it cannot once its member has been rebuilt.
func (n *Node) checkMajorityIsLost(ctx context.Context, canVote bool) error {
	own := n.hello()
	answers := n.survey(ctx, slices.DeleteFunc(union(n.List, own.Known), func(address string) bool {
		return address == n.Address // Its port may be open, but nobody answers there yet.
	}))
	f := own.judge(answers)
	if len(f.latest.Lineage) > len(own.Lineage) {
		return needless{errors.New("the cluster has been rebuilt already; start this server, and it will join")}
	}
	survivors, isAlone := 0, true
	if canVote {
		survivors++
	}
	for _, a := range answers {
		isVoter := slices.Contains(f.latest.Voters, a.asked)
		if isVoter && errors.Is(a.err, transport.ErrOtherSecret) {
			return fmt.Errorf("%w, so it may still be serving; give the servers' secret, or stop what runs there",
				own.conflictWith(a))
		}
		if !slices.Equal(a.Lineage, own.Lineage) {
			continue
		}
		isAlone = false
		if isVoter && a.HasMember {
			survivors++
		}
	}
	if isAlone {
		return nil
	}
	n.setEndpoints(f.latest.Voters)
	roster := etcd.NewClient(n.etcdOptions(rosterPrefix))
	defer roster.Close()
	if _, err := readView(ctx, roster); err == nil || survivors > len(own.Voters)/2 {
		return needless{fmt.Errorf("the majority is not lost, since most of %s are there; start this server again",
			strings.Join(f.latest.Voters, ", "))}
	}
	return nil
}

func (n *Node) repairAlone(ctx context.Context, repair func(etcd.Options) error) error {
	name := n.current().Lineage.name()
	child := etcdchild.Supervise(n.spec(name, etcdchild.Bootstrap{Rebuilds: true}), n.Logger, func(etcdchild.Report) {})
	defer child.Stop()
	if err := awaitServing(ctx, child); err != nil {
		return err
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return n.key.Dial(ctx, child.Report().Address, name, transport.Etcd)
	}
	roster := etcd.NewClient(etcd.Options{Endpoints: []string{n.Address}, Prefix: rosterPrefix, Dial: dial})
	defer roster.Close()
	v, err := readView(ctx, roster)
	if err != nil {
		return err
	}
	for _, address := range v.enrolled() { // The servers that are left will enrol again.
		if _, err := roster.Write(ctx, nil, []clientv3.Op{clientv3.OpDelete(serversPrefix + address)}); err != nil {
			return err
		}
	}
	return repair(etcd.Options{Endpoints: []string{n.Address}, Prefix: n.Prefix, Dial: dial})
}
