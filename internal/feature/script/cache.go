package script

import (
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
)

const (
	// maxCached bounds the cache's bytes, with each script counted as its source and entryOverhead.
	// Beyond it, any script may be forgotten.
	maxCached     = 4 << 20
	entryOverhead = 512
)

// An entry is a compiled script, and how it last ran.
type entry struct {
	*sandbox.Script
	wasLong, wasSlow atomic.Bool
}

func (e *entry) size() int { return len(e.Source) + entryOverhead }

// A cache holds compiled scripts by their SHA-1. The zero value is empty.
type cache struct {
	mu      sync.RWMutex
	entries map[string]*entry
	bytes   int
}

func (c *cache) get(sha string) *entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[sha]
}

// add reports whether the script was new to the cache.
func (c *cache) add(script *entry) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[script.SHA] != nil {
		return false
	}
	c.bytes += script.size()
	for sha, other := range c.entries {
		if c.bytes <= maxCached {
			break
		}
		delete(c.entries, sha)
		c.bytes -= other.size()
	}
	if c.entries == nil {
		c.entries = map[string]*entry{}
	}
	c.entries[script.SHA] = script
	return true
}

func (c *cache) remove(script *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[script.SHA] == script {
		delete(c.entries, script.SHA)
		c.bytes -= script.size()
	}
}

// clear returns what the cache held.
func (c *cache) clear() (forgotten map[string]*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	forgotten, c.entries, c.bytes = c.entries, nil, 0
	return forgotten
}
