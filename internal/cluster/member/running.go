package member

import (
	"context"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/engine"
)

// Running has the servers that hold a lease, by data folder, as of their last heartbeats. It needs no Member.
func Running(ctx context.Context, e engine.Engine) (map[uuid.UUID]Node, error) {
	nodes := map[uuid.UUID]Node{}
	err := engine.Visit(ctx, e, engine.Prefix(heartbeatsPrefix), func(entry engine.Entry) error {
		b, err := engine.Decode[heartbeat](entry)
		nodes[b.Folder] = Node{ID: b.Node, Address: b.Address, Version: b.Version, Folder: b.Folder, Ceiling: b.Ceiling}
		return err
	})
	return nodes, err
}
