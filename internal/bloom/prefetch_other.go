//go:build !amd64 && !arm64

package bloom

import "sync/atomic"

func prefetch(*atomic.Uint64) {}
