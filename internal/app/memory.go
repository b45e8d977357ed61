package app

import (
	"os"
	"runtime/debug"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/nextid-project/nextid/internal/admin/datadir"
)

// These caches gain little from more memory than this.
const (
	mostBlockCache = 24 << 20
	mostLinkCache  = 32 << 20
)

// Below smallLimit the program itself takes so much that the default budgets are halved.
const smallLimit = 512 << 20

// unmanagedMemory is for what Go's collector does not count, chiefly the program's own code.
const unmanagedMemory = 40 << 20

// memoryBudgets are the parts of one limit, in bytes. By default they come to 13/16 of it at most,
// and the rest is for connections, memtables, logs, the program and garbage.
type memoryBudgets struct {
	limit                        int64
	filters, keys, clientBuffers int64
	blockCache, linkCache        int64
}

func (m memoryBudgets) total() int64 {
	return m.filters + m.keys + m.clientBuffers + m.blockCache + m.linkCache
}

// divideMemory works the budgets out from the settings, and from the memory that is available.
func (a *app) divideMemory(available int64) memoryBudgets {
	config := a.config
	limit := a.allowMemory("memory-limit", config.MemoryLimit, available, available)
	base := limit
	if limit < smallLimit { // Filters keep their half, since those that a folder has must load.
		base /= 2
	}
	m := memoryBudgets{
		limit:         limit,
		filters:       a.allowMemory("maxmemory", config.MaxMemory, limit/2, limit),
		keys:          a.allowMemory("key-memory", config.KeyMemory, base/8, limit),
		clientBuffers: min(base/8, config.ClientBuffers),
		blockCache:    min(base/64, mostBlockCache),
		linkCache:     min(base/32, mostLinkCache),
	}
	if config.IsGiven("client-buffers") {
		m.clientBuffers = a.allowMemory("client-buffers", config.ClientBuffers, m.clientBuffers, limit)
	}
	return m
}

// allowMemory never gives more than there is, which is what 0 asks for. A setting that is unset is negative.
func (a *app) allowMemory(setting string, asked, byDefault, all int64) int64 {
	switch {
	case asked < 0:
		return byDefault
	case asked > all:
		a.log.Warn(setting+" is lowered to the memory that there is", "bytes", all)
	case asked > 0:
		return asked
	}
	return all
}

// applyMemoryLimit has garbage collected before it takes the process over the limit, unless GOMEMLIMIT is set.
// It also puts the budgets where CONFIG GET shows them.
func (a *app) applyMemoryLimit() {
	m := a.memory
	for setting, bytes := range map[string]int64{
		"memory-limit": m.limit, "maxmemory": m.filters, "key-memory": m.keys, "client-buffers": m.clientBuffers,
	} {
		a.config.Shown[setting] = strconv.FormatInt(bytes, 10)
	}
	if m.total() > m.limit-m.limit/8 {
		a.log.Warn("the memory budgets leave too little of the limit, "+
			"so the process may be killed if all fill; lower one of them",
			"memory-limit", m.limit, "maxmemory", m.filters, "key-memory", m.keys, "client-buffers", m.clientBuffers)
		return // The collector would run without pause once they had filled.
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(m.limit - max(m.limit/16, min(unmanagedMemory, m.limit/6)))
	}
}

func (a *app) dirOptions() datadir.Options {
	return datadir.Options{KeyMemory: a.memory.keys, BlockCache: a.memory.blockCache, Clock: a.clock, Logger: a.log}
}

// availableMemory is the machine's, or the cgroup's if that is less.
func availableMemory() int64 {
	available, err := memlimit.FromSystem()
	if err != nil { // It is unknown on this system.
		available = 2 << 30
	}
	limit, err := memlimit.FromCgroup()
	if err == nil && limit > 0 {
		available = min(available, limit)
	}
	return int64(available)
}
