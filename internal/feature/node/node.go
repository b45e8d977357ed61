// Package node is the commands about the servers of a cluster, and between them.
package node

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// A Node is a running server.
type Node struct {
	ID               int64
	Address, Version string
	Folder           uuid.UUID
	Ceiling          time.Time
	// ClockOffset is how far its wall clock is ahead of this server's.
	ClockOffset time.Duration
	IsSelf      bool
}

// A Roster knows the servers, which may be only this one.
type Roster interface {
	Nodes(ctx context.Context) ([]Node, error)
	Info() []command.InfoField
}

var (
	filterArg   = &command.Arg{Name: "filter"}
	revisionArg = &command.Arg{Name: "revision", Kind: command.Integer}
	nameArg     = &command.Arg{Name: "name"}
	newNameArg  = &command.Arg{Name: "new-name"}
)

// An Invalidator hears from other servers that they are about to change a filter's record.
type Invalidator interface {
	Invalidate(value []byte, revision int64, name, newName string) error
}

// Family describes the commands. The Invalidator may be nil on a server that has no peers.
func Family(roster Roster, filters Invalidator) command.Family {
	return command.Family{
		Group:     "cluster",
		Title:     "Cluster",
		Intro:     "See [A cluster on etcd](cluster.md).",
		InfoTitle: "Etcd",
		Info:      roster.Info,
		Specs: []command.Spec{{
			Name:    "NODES",
			Summary: "Gives an array with a map for each running server.",
			Details: "Fields: `node_id`, `address`, `version`, `folder` (its data folder's UUID), `ceiling_ms` (Unix time), " +
				"`clock_offset_ms` (how far its wall clock is ahead of this server's) and `self` (1 or 0).",
			Access: command.In(category.Operator).TouchesNothing(),
			Run:    func(call *command.Call) error { return list(call, roster) },
		}, {
			Name:    "PEER.RECALL",
			Summary: "Tells a filter's owner that its key is about to change; only the servers of a cluster may send it.",
			Args:    []*command.Arg{filterArg, revisionArg, nameArg, newNameArg},
			Flags:   command.NoMulti,
			Access:  command.ForPeers(),
			Run:     func(call *command.Call) error { return invalidate(call, filters) },
		}},
	}
}

func list(call *command.Call, roster Roster) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	nodes, err := roster.Nodes(ctx)
	reply := call.Reply
	reply.Array(len(nodes))
	for _, node := range nodes {
		reply.Map(7)
		reply.IntField("node_id", node.ID)
		reply.TextField("address", node.Address)
		reply.TextField("version", node.Version)
		reply.TextField("folder", node.Folder.String())
		reply.IntField("ceiling_ms", node.Ceiling.UnixMilli())
		reply.IntField("clock_offset_ms", node.ClockOffset.Milliseconds())
		reply.Text("self")
		reply.Flag(node.IsSelf)
	}
	return err
}

func invalidate(call *command.Call, filters Invalidator) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	call.Reply.OK()
	return filters.Invalidate(call.Bytes(filterArg), call.Int(revisionArg), call.Text(nameArg), call.Text(newNameArg))
}
