package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/store"
)

// witnessKey is in the data folder's own store. A folder that has it belongs to a cluster.
const witnessKey = "cluster/witness"

const (
	noNode = -1
	// neverReached is the Revision of a witness that has seen etcd go back.
	neverReached = math.MaxInt64
	// A cluster founded this long before a folder's last use cannot have replaced that folder's.
	foundingTolerance = 10 * time.Minute
)

// A witness is a data folder's high-water marks, against which etcd is checked.
type witness struct {
	Prefix string `json:"prefix"`
	Eras   []era  `json:"eras"`
	// Node's ceiling was acknowledged at Revision, when the wall clock said Clock.
	Node     int64     `json:"node_id"`
	Ceiling  time.Time `json:"ceiling"`
	Revision int64     `json:"revision"`
	Clock    time.Time `json:"clock"`
	// Time is the cluster's, beside this machine's clocks.
	Time *clock.Reading `json:"time,omitempty"`
	// Saves counts its own. etcd has the count of a home with filters, by which an old copy of the folder is known.
	Saves int64 `json:"saves"`
	// Moving is set while a single server's data is being moved into the cluster.
	Moving bool `json:"moving,omitempty"`
}

// note records a ceiling that etcd has acknowledged.
func (w *witness) note(held claim, mark generator.Mark) {
	w.Node, w.Revision, w.Ceiling, w.Clock = held.node, max(w.Revision, held.ceiling.revision), mark.Ceiling, mark.Clock
}

// A lostError says how etcd has lost what it had acknowledged.
type lostError string

func (e lostError) Error() string { return string(e) }

// judge compares etcd with the witness. ceilingRevision is that of the witness's node, as read afterwards.
func (w witness) judge(c charter, ceilingRevision int64) error {
	switch era := c.era(); {
	case len(w.Eras) == 0:
		return nil
	case era == last(w.Eras) && w.Revision == neverReached:
		return lostError("etcd had gone back, as after a restore")
	case era == last(w.Eras) && ceilingRevision < w.Revision:
		return lostError(fmt.Sprintf("etcd has gone back, as after a restore: the ceiling of node %d was at revision %d, and is at %d",
			w.Node, w.Revision, ceilingRevision))
	case era == last(w.Eras):
		return nil
	case era != 0 && era < last(w.Eras):
		return lostError("etcd has gone back to before its last repair, as after a restore")
	case len(c.Eras) > 1: // It has been repaired since.
		return nil
	}
	return lostError("etcd has lost the cluster, as after a wipe")
}

// mistakes tells a folder that was given another cluster's address from one whose cluster was wiped.
func (w witness) mistakes(prefix string, c charter) error {
	switch {
	case len(w.Eras) == 0:
		return nil
	case prefix != w.Prefix:
		return fmt.Errorf("the data folder belongs to the cluster with --etcd-prefix %s; to join another, use a new --dir", w.Prefix)
	case len(c.Eras) > 0 && c.Eras[0] != w.Eras[0] && time.UnixMicro(int64(c.Eras[0])).Before(w.Clock.Add(-foundingTolerance)):
		return errors.New("the data folder belongs to another cluster than the one at --etcd; to join this one, use a new --dir")
	}
	return nil
}

func loadWitness(ctx context.Context, folder store.Store) (w witness, exists bool, err error) {
	w, revision, err := store.GetJSON[witness](ctx, folder, witnessKey)
	if revision == 0 {
		w.Node = noNode
	}
	return w, revision != 0, err
}

func (w witness) save(ctx context.Context, folder store.Store) error {
	return store.PutJSON(ctx, folder, witnessKey, w)
}

// HasFolder reports whether a data folder belongs to a cluster.
func HasFolder(ctx context.Context, folder store.Store) (bool, error) {
	_, exists, err := loadWitness(ctx, folder)
	return exists, err
}

// RefuseFolder fails if a data folder belongs to a cluster, which has gone on from the marks that it holds.
func RefuseFolder(ctx context.Context, folder store.Store) error {
	exists, err := HasFolder(ctx, folder)
	if exists {
		return errors.New("it belongs to a cluster, so alone it could repeat IDs; give --etcd, or use a new --dir")
	}
	return err
}

// keepWitness has its own goroutine, so that a failing disk costs no lease.
func (m *Member) keepWitness(ctx context.Context) {
	for syncx.Sleep(ctx, m.period) {
		_ = m.saveWitness(ctx, m.current().witness) // The store logs a failing disk.
	}
}

func (m *Member) saveWitness(ctx context.Context, w witness) error {
	m.savingWitness.Lock()
	defer m.savingWitness.Unlock()
	w.Saves = m.current().witness.Saves + 1
	err := w.save(ctx, m.Folder)
	if err == nil {
		m.change(func(s *standing) { s.witness.Saves = w.Saves })
	}
	return err
}
