package bloom

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares each probe of a large bitmap a miss in the TLB as well as in the cache.
func preferHugePages(words []atomic.Uint64) {
	const worthwhile = 8 << 20 // A slice this large starts on a page of its own.
	if size := len(words) * 8; size >= worthwhile {
		memory := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size)
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // It is only advice.
	}
}
