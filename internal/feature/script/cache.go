package script

import (
	"context"
	"crypto/sha1"
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	// maxCached counts each script as its source and entryOverhead. Beyond it, any may be forgotten.
	maxCached     = 4 << 20
	entryOverhead = 512
	sharedPrefix  = "scripts/"
)

type entry struct {
	*sandbox.Script
	isSlow atomic.Bool
}

// A cache holds compiled scripts. Behind a load balancer, a client may load a
// script on one server and run it on another, so in a cluster those are also stored.
type cache struct {
	shared store.Store

	mu      sync.RWMutex
	entries map[string]*entry
	bytes   int
}

func (c *cache) get(sha string) *entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[sha]
}

func (c *cache) add(source []byte) (*entry, error) {
	compiled, err := sandbox.Compile(source)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.entries[compiled.SHA]; known != nil {
		return known, nil
	}
	c.bytes += len(source) + entryOverhead
	for sha, other := range c.entries {
		if c.bytes <= maxCached {
			break
		}
		delete(c.entries, sha)
		c.bytes -= len(other.Source) + entryOverhead
	}
	if c.entries == nil {
		c.entries = map[string]*entry{}
	}
	c.entries[compiled.SHA] = &entry{Script: compiled}
	return c.entries[compiled.SHA], nil
}

// sharedKey is one of 256, which bounds what scripts take of etcd. A script that is displaced is loaded again.
func sharedKey(sha string) string { return sharedPrefix + sha[:2] }

// find returns nil for a script that no server has lately loaded.
func (c *cache) find(ctx context.Context, sha string) (*entry, error) {
	if known := c.get(sha); known != nil || c.shared == nil || len(sha) != 2*sha1.Size {
		return known, nil
	}
	stored, err := store.GetOne(ctx, c.shared, sharedKey(sha))
	if err != nil || !stored.Exists() || sandbox.SHA(stored.Value) != sha {
		return nil, err
	}
	return c.add(stored.Value)
}

func (c *cache) share(ctx context.Context, loaded *entry) error {
	if c.shared == nil {
		return nil
	}
	_, err := c.shared.Commit(ctx, store.Txn{Puts: []store.Put{{Key: sharedKey(loaded.SHA), Value: []byte(loaded.Source)}}})
	return err
}

func (c *cache) flush(ctx context.Context) error {
	c.mu.Lock()
	c.entries, c.bytes = nil, 0
	c.mu.Unlock()
	for c.shared != nil {
		entries, err := c.shared.Scan(ctx, store.Prefix(sharedPrefix), store.MaxOperations)
		if err != nil || len(entries) == 0 {
			return err
		}
		var txn store.Txn
		for _, stored := range entries {
			txn.Deletes = append(txn.Deletes, stored.Key)
		}
		if _, err := c.shared.Commit(ctx, txn); err != nil {
			return err
		}
	}
	return nil
}
