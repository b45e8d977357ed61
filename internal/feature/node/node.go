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

// Family describes the command.
func Family(roster Roster) command.Family {
	return command.Family{
		Group:     "cluster",
		Title:     "Cluster",
		Intro:     "See [A cluster](cluster.md).",
		InfoTitle: "Etcd",
		Info:      roster.Info,
		Specs: []command.Spec{{
			Name:    "NODES",
			Summary: "Gives an array with a map for each running server.",
			Details: "Fields: `node_id`, `address`, `version`, `folder` (its data folder's UUID), " +
				"`ceiling_ms` (Unix time), `clock_offset_ms` (how far its wall clock is ahead of this server's) " +
				"and `self` (1 or 0).",
			Access: command.In(category.Operator).TouchesNothing(),
			Run:    func(call *command.Call) error { return list(call, roster) },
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
		reply.FlagField("self", node.IsSelf)
	}
	return err
}
