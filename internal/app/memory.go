package app

import (
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/nextid-project/nextid/internal/admin/datadir"
)

// maxMemory is what the filters may take.
func (a *app) maxMemory() int64 { return a.allowMemory("maxmemory", a.config.MaxMemory, 2) }

// dirOptions also settles key-memory, as CONFIG GET shows it.
func (a *app) dirOptions() datadir.Options {
	keyMemory := a.allowMemory("key-memory", a.config.KeyMemory, 8)
	a.config.Shown["key-memory"] = strconv.FormatInt(keyMemory, 10)
	return datadir.Options{KeyMemory: keyMemory, Clock: a.clock, Logger: a.log}
}

// allowMemory never gives more than there is. A setting that is unset gets that divided by defaultDivisor.
func (a *app) allowMemory(setting string, asked, defaultDivisor int64) int64 {
	allowed := availableMemory()
	switch {
	case asked < 0:
		allowed /= defaultDivisor
	case asked > allowed:
		a.log.Warn(setting+" is lowered to the memory that there is", "bytes", allowed)
	case asked > 0:
		allowed = asked
	}
	return allowed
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
