//go:build amd64 || arm64

package bloom

import "sync/atomic"

// prefetch asks the processor for a word. Unlike a load, it holds nothing up.
//
//go:noescape
func prefetch(word *atomic.Uint64)
