package nodeid

import (
	"fmt"

	"github.com/nextid-project/nextid/internal/engine"
)

// SetAside keeps a node ID from every server for good, by giving it an owner that has no lease. It
// fails if a server has had it.
func SetAside(tx *engine.Tx, node int64) error {
	entry := tx.Get(ownerKey(node))
	current, err := engine.Decode[owner](entry)
	switch {
	case err != nil || current.IsSetAside:
		return err
	case entry.Exists() || tx.Get(CeilingKey(node)).Exists():
		return fmt.Errorf("a server has issued IDs as node %d, which AT could repeat; "+
			"use another --backfill-node-id", node)
	}
	tx.Put(ownerKey(node), engine.Encode(owner{IsSetAside: true}))
	return nil
}
