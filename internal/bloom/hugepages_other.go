//go:build !linux

package bloom

import "sync/atomic"

func preferHugePages([]atomic.Uint64) {}
