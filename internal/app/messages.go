package app

import (
	"context"
	"fmt"

	"github.com/nextid-project/nextid/internal/cluster/relay"
	"github.com/nextid-project/nextid/internal/feature/publish"
)

// startRelay must come before the server starts, so that it stops after the last client has gone.
func (a *app) startRelay(ctx context.Context, b backend) (publish.Relay, error) {
	if !b.isShared {
		return publish.NoRelay{}, nil
	}
	r := relay.New(a.broker, a.log)
	stop, err := b.member.Peers().Follow(ctx, b.member.FolderID, r.Meet)
	if err != nil {
		return nil, fmt.Errorf("cannot list the cluster's servers: %w", err)
	}
	a.onStop(neverFailing(func() {
		r.Flush(context.Background())
		stop()
	}))
	return r, nil
}
