package id

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
)

// A v7Clock dates version 7 UUIDs, and never goes back. The library's own takes no other clock than
// time.Now, and so would stay in the future after a leap.
type v7Clock struct {
	wall func() time.Time
	last atomic.Int64 // Unix milliseconds, and 12 bits of their fraction
}

func (c *v7Clock) next() int64 {
	now := c.wall()
	stamp := now.UnixMilli()<<12 | int64(now.Nanosecond()%1e6>>8)
	for {
		last := c.last.Load()
		next := max(stamp, last+1)
		if c.last.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (c *v7Clock) newUUID() (uuid.UUID, error) {
	const version = 7 << 12
	id, err := uuid.NewRandom()
	stamp := uint64(c.next())
	binary.BigEndian.PutUint64(id[:], stamp>>12<<16|version|stamp&0xfff)
	return id, err
}
