package worker

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

const (
	floorKey = "workers/floor"
	// countKey has the number of leases, which are never deleted: each is its worker's high-water mark.
	countKey     = "workers/count"
	leasesPrefix = "workers/leases/"

	maxLeases = 250_000
)

// Range is where the pools are stored.
var Range = engine.Prefix("workers/")

var errTooMany = command.OutOfMemory.Errorf(
	"all pools together have used their %d workers; use a pool that exists", maxLeases)

// poolPrefix has the name's length, so that no pool's is the start of another's.
func poolPrefix(pool []byte) string { return fmt.Sprintf("%s%d/%s/", leasesPrefix, len(pool), pool) }

func leaseKey(pool []byte, worker int64) string {
	return poolPrefix(pool) + strconv.FormatInt(worker, 10)
}

func readPool(tx *engine.Tx, pool []byte) map[int64]lease {
	leases := map[int64]lease{}
	for _, entry := range tx.Scan(engine.Prefix(poolPrefix(pool)), maxWorkers) {
		l, err := engine.Decode[lease](entry)
		tx.Fail(err)
		leases[workerOf(l.Token)] = l
	}
	return leases
}

// putLease also writes the summary, and counts a worker that is used for the first time.
func putLease(tx *engine.Tx, key string, l lease) error {
	if !tx.Get(key).Exists() {
		count := engine.Read[int](tx, countKey)
		if count >= maxLeases {
			return errTooMany
		}
		tx.Put(countKey, engine.Encode(count+1))
	}
	tx.Put(key, engine.Encode(l))
	putSummary(tx, key, workerOf(l.Token), l.summary())
	return nil
}

// SkipAhead puts all later spans and tokens above those that a restored engine may have forgotten, and ends every
// lease. The margin is how far the clocks of the servers that granted them may be ahead of now.
func SkipAhead(ctx context.Context, e engine.Engine, now time.Time, margin time.Duration) error {
	latest := now.Add(margin).UnixMilli()
	// No worker has been leased a hundred times a second since 1970.
	next := floor{Set: now.UnixMilli(), From: latest + horizon, Count: latest / 10}
	err := engine.Visit(ctx, e, engine.Prefix(leasesPrefix), func(entry engine.Entry) error {
		l, err := engine.Decode[lease](entry)
		next.Count = max(next.Count, countOf(l.Token))
		return err
	})
	if err != nil {
		return err
	}
	return e.Update(ctx, func(tx *engine.Tx) error {
		last := moment{next.Set, engine.Read[floor](tx, floorKey)}
		tx.Put(floorKey, engine.Encode(next.above(floor{From: last.limit(), Count: last.floor.Count})))
		return nil
	})
}

func (f floor) above(other floor) floor {
	return floor{max(f.Set, other.Set), max(f.From, other.From), max(f.Count, other.Count)}
}

// Carry copies a record in the Range from a single server to a cluster. It can be repeated.
func Carry(tx *engine.Tx, entry engine.Entry) error {
	switch {
	case entry.Key == countKey, strings.HasPrefix(entry.Key, groupsPrefix): // These follow from the leases.
		return nil
	case entry.Key == floorKey:
		carried, err := engine.Decode[floor](entry)
		tx.Put(floorKey, engine.Encode(carried.above(engine.Read[floor](tx, floorKey))))
		return err
	}
	carried, err := engine.Decode[lease](entry)
	there := engine.Read[lease](tx, entry.Key)
	switch {
	case err != nil, there.Token == carried.Token && there.From == carried.From:
		return err
	case there.Token != 0: // Both have leased this worker. Neither holder may renew, since their spans could meet.
		carried.Token, carried.Until = max(carried.Token, there.Token), max(carried.Until, there.Until)
		carried.Released = true
	}
	return putLease(tx, entry.Key, carried)
}

// Verify fails for a record in the Range that is damaged.
func Verify(entry engine.Entry) (err error) {
	switch {
	case strings.HasPrefix(entry.Key, groupsPrefix):
		_, err = decodeGroup(entry)
	case entry.Key == countKey:
		_, err = engine.Decode[int](entry)
	case entry.Key == floorKey:
		_, err = engine.Decode[floor](entry)
	default:
		_, err = engine.Decode[lease](entry)
	}
	return err
}
