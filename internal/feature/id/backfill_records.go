package id

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

const (
	// restoredKey has the time of the latest restore.
	restoredKey = "backfill/restored"
	usesPrefix  = "backfill/nodes/"
	pagesPrefix = "backfill/counters/"
)

// BackfillRange is where AT keeps its records.
var BackfillRange = engine.Prefix("backfill/")

// A nodeUse says what a node ID has been used for. A cluster's servers leave a ceiling instead.
type nodeUse struct {
	Node       int64 `json:"node"`
	IsLive     bool  `json:"live,omitempty"`
	IsBackfill bool  `json:"backfill,omitempty"`
	// IsRetired says that a restore may have lowered its counters.
	IsRetired bool `json:"retired,omitempty"`
}

func useKey(node int64) string        { return fmt.Sprint(usesPrefix, node) }
func pageKey(node, page int64) string { return fmt.Sprintf("%s%d/%d", pagesPrefix, node, page) }

// decodePage returns a copy of a page of counters.
func decodePage(entry engine.Entry) ([]byte, error) {
	page := make([]byte, countersPerPage*counterSize)
	if entry.Exists() && len(entry.Value) != len(page) {
		return page, engine.Damaged(entry.Key)
	}
	copy(page, entry.Value)
	return page, nil
}

// claim sets the Node aside at its first use, and fails unless its counters can be trusted.
func (b *Backfill) claim(tx *engine.Tx) error {
	use, restored := engine.Read[nodeUse](tx, useKey(b.Node)), engine.Read[time.Time](tx, restoredKey)
	switch {
	case use.IsLive:
		return command.Errorf("a server has issued IDs as node %d, which AT could repeat; "+
			"use another --backfill-node-id", b.Node)
	case use.IsRetired:
		return command.Errorf("a restore may have lost count of the IDs that AT gave as node %d; "+
			"use another --backfill-node-id", b.Node)
	case use.IsBackfill:
		return nil
	case !restored.IsZero() && !restored.Equal(b.AfterRestore):
		return command.Errorf("the data was restored, and may have forgotten an earlier use of AT; "+
			"if --backfill-node-id %d is new, also start the server with --backfill-after-restore %s",
			b.Node, restored.Format(timeFormat))
	}
	if err := b.Runner.NeedFormat(engine.SecondFormat, "an ID with AT"); err != nil {
		return err
	}
	tx.Put(useKey(b.Node), engine.Encode(nodeUse{Node: b.Node, IsBackfill: true}))
	return b.SetAside(tx, b.Node)
}

// NoteNode records that a single server issues IDs under a node ID, unless that is set aside for AT.
// It writes where the ceiling does, so that a full disk does not stop it.
func NoteNode(ctx context.Context, ceilings engine.Engine, node int64) error {
	use, _, err := engine.Load[nodeUse](ctx, ceilings, useKey(node))
	switch {
	case use.IsBackfill:
		return fmt.Errorf("node ID %d is set aside for NEXTID AT; give another --node-id", node)
	case err != nil || use.IsLive:
		return err
	}
	return engine.Save(ctx, ceilings, useKey(node), nodeUse{Node: node, IsLive: true})
}

// RetireBackfill keeps AT from trusting the counters of an engine that has been restored.
func RetireBackfill(ctx context.Context, e engine.Engine, now time.Time) error {
	if err := engine.Save(ctx, e, restoredKey, now.UTC().Truncate(time.Millisecond)); err != nil {
		return err
	}
	return engine.Visit(ctx, e, engine.Prefix(usesPrefix), func(entry engine.Entry) error {
		use, err := engine.Decode[nodeUse](entry)
		if err != nil || !use.IsBackfill {
			return err
		}
		use.IsRetired = true
		return engine.Save(ctx, e, entry.Key, use)
	})
}

// CarryBackfill copies a record in the BackfillRange from a single server to a cluster. It can be repeated.
func CarryBackfill(tx *engine.Tx, entry engine.Entry, setAside func(tx *engine.Tx, node int64) error) error {
	switch {
	case entry.Key == restoredKey:
		carried, err := engine.Decode[time.Time](entry)
		if carried.After(engine.Read[time.Time](tx, restoredKey)) {
			tx.Put(restoredKey, entry.Value)
		}
		return err
	case strings.HasPrefix(entry.Key, pagesPrefix):
		return carryPage(tx, entry)
	}
	use, err := engine.Decode[nodeUse](entry)
	there := engine.Read[nodeUse](tx, entry.Key)
	use.IsLive = use.IsLive || there.IsLive
	use.IsBackfill = use.IsBackfill || there.IsBackfill
	use.IsRetired = use.IsRetired || there.IsRetired
	if use.IsBackfill && setAside(tx, use.Node) != nil { // One of the cluster's servers has used it.
		use.IsLive = true
	}
	tx.Put(entry.Key, engine.Encode(use))
	return err
}

func carryPage(tx *engine.Tx, entry engine.Entry) error {
	page, err := decodePage(entry)
	there, thereErr := decodePage(tx.Get(entry.Key))
	tx.Fail(thereErr)
	for i := 0; i < len(page); i += counterSize {
		binary.BigEndian.PutUint32(page[i:], max(binary.BigEndian.Uint32(page[i:]), binary.BigEndian.Uint32(there[i:])))
	}
	tx.Put(entry.Key, page)
	return err
}

// VerifyBackfill fails for a record in the BackfillRange that is damaged.
func VerifyBackfill(entry engine.Entry) (err error) {
	switch {
	case entry.Key == restoredKey:
		_, err = engine.Decode[time.Time](entry)
	case strings.HasPrefix(entry.Key, pagesPrefix):
		_, err = decodePage(entry)
	default:
		_, err = engine.Decode[nodeUse](entry)
	}
	return err
}
