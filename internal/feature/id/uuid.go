package id

import (
	"crypto/rand"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/oklog/ulid/v2"
	"go.jetify.com/typeid"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	uuidLength = 36
	// fractionBits follow the milliseconds in an ordered ID.
	fractionBits = 12
)

// An orderedClock dates UUIDs, ULIDs and TypeIDs, and never goes back. The libraries' own take
// no other clock than time.Now, and so would stay in the future after a leap.
type orderedClock struct {
	wall func() time.Time
	last atomic.Int64
}

// next is a time in Unix milliseconds and their fraction.
func (c *orderedClock) next() (ms, fraction uint64) {
	now := c.wall()
	stamp := now.UnixMilli()<<fractionBits | int64(now.Nanosecond()%1e6>>8)
	for {
		last := c.last.Load()
		next := max(stamp, last+1)
		if c.last.CompareAndSwap(last, next) {
			return uint64(next) >> fractionBits, uint64(next) % (1 << fractionBits)
		}
	}
}

func (c *orderedClock) newUUID() uuid.UUID {
	const version = 7 << fractionBits
	id := uuid.New()
	ms, fraction := c.next()
	binary.BigEndian.PutUint64(id[:], ms<<16|version|fraction)
	return id
}

func (c *orderedClock) newULID() (id ulid.ULID) {
	_, _ = rand.Read(id[:]) // It never fails.
	ms, fraction := c.next()
	binary.BigEndian.PutUint64(id[:], ms<<16|fraction<<4|uint64(id[7]&0xf))
	return id
}

func (ids *IDs) nextUUID(call *command.Call) error {
	newUUID := ids.ordered.newUUID
	if call.Has(v4Arg) {
		newUUID = uuid.New
	}
	return ids.writeTexts(call, uuidLength, func() (string, error) { return newUUID().String(), nil })
}

func (ids *IDs) nextULID(call *command.Call) error {
	return ids.writeTexts(call, ulid.EncodedSize, func() (string, error) { return ids.ordered.newULID().String(), nil })
}

func (ids *IDs) nextTypeID(call *command.Call) error {
	prefix := call.Text(prefixArg)
	return ids.writeTexts(call, min(len(prefix), longestPrefix)+len("_")+ulid.EncodedSize, func() (string, error) {
		id, err := typeid.FromUUIDWithPrefix(prefix, ids.ordered.newUUID().String())
		if err != nil {
			return "", command.Errorf("a prefix has up to %d of a to z and _, with no _ at either end, "+
				"so it cannot be '%s'", longestPrefix, command.Excerpt(call.Bytes(prefixArg)))
		}
		return id.String(), nil
	})
}

// writeTexts answers with one ID, or with an array if the request has a COUNT.
func (ids *IDs) writeTexts(call *command.Call, length int, next func() (string, error)) error {
	count := int(call.IntOr(textCountArg, 1))
	if call.Has(textCountArg) {
		if err := startArray(call, count, len("$00\r\n\r\n")+length); err != nil {
			return err
		}
	}
	for range count {
		text, err := next()
		if err != nil {
			return err
		}
		call.Reply.Text(text)
	}
	ids.uuids.Add(uint64(count))
	return nil
}
