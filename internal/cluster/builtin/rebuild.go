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

// Rebuild makes a stopped voter the cluster's only one. Its copy of etcd may lack the last commits, so no server can
// reach it, and its own does not start, until repair has succeeded. It needs no Address, and may be run again.
func Rebuild(ctx context.Context, options Options, repair func(etcd.Options) error) error {
	n, err := newNode(ctx, options)
	if err != nil {
		return err
	}
	s := n.current()
	if !s.IsRebuilding {
		if err := n.checkRebuild(ctx); err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
		s.Lineage, s.Voters, s.IsRebuilding = s.Lineage.renamed(), []string{n.Address}, true
		if err := n.save(ctx, s); err != nil {
			return err
		}
	}
	if err := n.repairAlone(ctx, repair); err != nil {
		return fmt.Errorf("%w; the server will not start until this command has run to its end", err)
	}
	s.IsRebuilding = false
	return n.save(ctx, s)
}

// checkRebuild refuses a rebuild while the cluster can go on without one, since that would split it in two.
func (n *Node) checkRebuild(ctx context.Context) error {
	own := n.hello()
	if !slices.Contains(own.Voters, n.Address) || !etcdchild.HasLog(n.Dir) {
		return fmt.Errorf("the data folder has no copy of etcd; rebuild from one of the voters %v", own.Voters)
	}
	answers := n.survey(ctx, union(n.List, own.Known))
	f := own.judge(answers)
	if len(f.latest.Lineage) > len(own.Lineage) {
		return errors.New("the cluster has been rebuilt already; start this server, and it will join")
	}
	survivors, isAlone := []string{n.Address}, true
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
			survivors = append(survivors, a.asked)
		}
	}
	if isAlone {
		return nil
	}
	n.setEndpoints(f.latest.Voters)
	roster := etcd.NewClient(n.etcdOptions(rosterPrefix))
	defer roster.Close()
	if _, err := readView(ctx, roster); err == nil || len(survivors) > len(own.Voters)/2 {
		return fmt.Errorf("the majority is not lost, since most of %s are there; start this server again",
			strings.Join(f.latest.Voters, ", "))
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
