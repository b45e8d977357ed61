package member

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

// The local checkpoint is how a server notices that etcd has lost data. Its invariants are these.
//
//   - It holds only what etcd has acknowledged. So an etcd that is behind it, in the same generation, has gone back.
//   - It is saved before a process issues its first ID. So a folder that has served in a cluster never serves alone.
//   - Once it has seen etcd go back, it accuses etcd until a repair begins a new generation.
//   - etcd learns of a save only after that is durable. So a folder with fewer saves than etcd knows of is an old copy.

// checkpointKey is in the data folder's own engine. A folder that has it belongs to a cluster.
const checkpointKey = "cluster/witness"

// savesKey holds the Saves of a folder that has filters.
func savesKey(folder uuid.UUID) string { return "cluster/folders/" + folder.String() }

const (
	// neverReached is the Revision of a Checkpoint that has seen etcd go back.
	neverReached = math.MaxInt64
	// A cluster founded this long before a folder's last use cannot have replaced that folder's.
	foundingTolerance = 10 * time.Minute
)

// A Checkpoint is a data folder's high-water marks, against which etcd is checked.
type Checkpoint struct {
	Prefix      string              `json:"prefix"`
	Generations cluster.Generations `json:"eras"`
	// Node's ceiling was acknowledged at Revision, when the wall clock said Clock.
	Node     int64     `json:"node_id"`
	Ceiling  time.Time `json:"ceiling"`
	Revision int64     `json:"revision"`
	Clock    time.Time `json:"clock"`
	// Time is the cluster's, beside this machine's clocks.
	Time *clock.Reading `json:"time,omitempty"`
	// Saves counts how often the Checkpoint has been saved. If the folder has filters, etcd keeps the count too, which
	// gives an old copy of the folder away.
	Saves int64 `json:"saves"`
	// Moving is set while a single server's data is being moved into the cluster.
	Moving bool `json:"moving,omitempty"`
}

// A lostError says how etcd has lost what it had acknowledged.
type lostError string

func (e lostError) Error() string { return string(e) }

// judge compares etcd with the Checkpoint. ceilingRevision is that of the Checkpoint's node, as read afterwards.
func (local Checkpoint) judge(c cluster.Config, ceilingRevision int64) error {
	switch generation, known := c.Generations.Last(), local.Generations.Last(); {
	case len(local.Generations) == 0:
		return nil
	case generation == known && local.Revision == neverReached:
		return lostError("etcd had gone back, as after a restore")
	case generation == known && ceilingRevision < local.Revision:
		return lostError(fmt.Sprintf(
			"etcd has gone back, as after a restore: the ceiling of node %d was at revision %d, and is at %d",
			local.Node, local.Revision, ceilingRevision))
	case generation == known:
		return nil
	case generation != 0 && generation < known:
		return lostError("etcd has gone back to before its last repair, as after a restore")
	case len(c.Generations) > 1: // It has been repaired since.
		return nil
	}
	return lostError("etcd has lost the cluster, as after a wipe")
}

// CheckCluster tells a folder that was given another cluster's address from one whose cluster was wiped.
func (local Checkpoint) CheckCluster(prefix string, c cluster.Config) error {
	switch {
	case len(local.Generations) == 0:
		return nil
	case prefix != local.Prefix:
		return fmt.Errorf("the data folder belongs to the cluster with --etcd-prefix %s; "+
			"to join another, use a new --dir", local.Prefix)
	case local.isOtherCluster(c):
		return errors.New("the data folder belongs to another cluster than the one at --etcd; " +
			"to join this one, use a new --dir")
	}
	return nil
}

// isOtherCluster reports whether a cluster is not the folder's own, and is too old to have replaced that after a wipe.
func (local Checkpoint) isOtherCluster(c cluster.Config) bool {
	if len(c.Generations) == 0 || c.Generations[0] == local.Generations[0] {
		return false
	}
	founded := time.UnixMicro(int64(c.Generations[0]))
	return founded.Before(local.Clock.Add(-foundingTolerance))
}

// LoadCheckpoint reads the Checkpoint of a data folder.
func LoadCheckpoint(ctx context.Context, folder engine.Engine) (local Checkpoint, exists bool, err error) {
	local, exists, err = engine.Load[Checkpoint](ctx, folder, checkpointKey)
	if !exists {
		local.Node = nodeid.None
	}
	return local, exists, err
}

// Save stores the Checkpoint in a data folder, which then belongs to the cluster.
func (local Checkpoint) Save(ctx context.Context, folder engine.Engine) error {
	return engine.Save(ctx, folder, checkpointKey, local)
}

// HasFolder reports whether a data folder belongs to a cluster.
func HasFolder(ctx context.Context, folder engine.Engine) (bool, error) {
	_, exists, err := LoadCheckpoint(ctx, folder)
	return exists, err
}

// RefuseFolder fails if a data folder belongs to a cluster, which has gone on from the high-water marks that it holds.
func RefuseFolder(ctx context.Context, folder engine.Engine) error {
	exists, err := HasFolder(ctx, folder)
	if exists {
		return errors.New("it belongs to a cluster, so alone it could repeat IDs; " +
			"give --cluster or --etcd, or use a new --dir")
	}
	return err
}

// keepCheckpoint has its own goroutine, so that a failing disk costs no lease.
func (m *Member) keepCheckpoint(ctx context.Context) {
	for syncx.Sleep(ctx, m.period) {
		_ = m.saveCheckpoint(ctx) // The engine logs a failing disk.
	}
}

// saveCheckpoint reads the Checkpoint under the lock, so that an older one is never saved over a newer.
func (m *Member) saveCheckpoint(ctx context.Context) error {
	m.savingCheckpoint.Lock()
	defer m.savingCheckpoint.Unlock()
	local := m.current().checkpoint
	local.Saves++
	err := local.Save(ctx, m.Folder)
	if err == nil {
		m.change(func(s *standing) { s.checkpoint.Saves = local.Saves })
	}
	return err
}

// bindFolder saves the checkpoint before a generator starts. Only the first such save must succeed: after it the folder
// is known to be the cluster's, so a failing disk need not stop IDs.
func (m *Member) bindFolder(ctx context.Context) error {
	err := m.saveCheckpoint(ctx)
	if err != nil && !m.joined {
		return fmt.Errorf("marking the data folder as the cluster's: %w", err)
	}
	return nil
}

// noteCeiling records a ceiling that etcd has acknowledged.
func (m *Member) noteCeiling(node, revision int64, mark generator.Mark) {
	m.change(func(s *standing) {
		local := &s.checkpoint
		local.Node, local.Revision = node, max(local.Revision, revision)
		local.Ceiling, local.Clock = mark.Ceiling, mark.Clock
	})
}
