package app

import (
	"github.com/KimMachineGun/automemlimit/memlimit"
)

// maxMemory is what the filters may take, and never more than there is.
func (a *app) maxMemory() int64 {
	available, err := memlimit.FromSystem()
	if err != nil { // It is unknown on this system.
		available = 2 << 30
	}
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		available = min(available, limit)
	}
	allowed := int64(available)
	switch asked := a.config.MaxMemory; {
	case asked < 0:
		allowed /= 2
	case asked > allowed:
		a.log.Warn("maxmemory is lowered to the memory that there is", "bytes", allowed)
	case asked > 0:
		allowed = asked
	}
	return allowed
}
