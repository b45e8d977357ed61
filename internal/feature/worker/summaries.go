package worker

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/engine"
)

const (
	// groupsPrefix, and a pool as in a lease's key, and two hex digits: the summaries of a group of workers.
	groupsPrefix = "workers/groups/"
	// groupSize weighs the bytes that a renewal writes against the records that a new lease reads.
	groupSize   = 32
	summarySize = 24
)

// A summary is what the choice of a worker needs to know of its lease. That of an unused worker is zero.
// It is only a guide: a grant follows the lease's own record.
type summary struct {
	owner uint64 // a hash, which is never 0
	count int64  // the token's, or 0 once it is released
	until int64
}

func hashOf(owner []byte) uint64 {
	sum := sha256.Sum256(owner)
	return max(1, binary.BigEndian.Uint64(sum[:]))
}

func (l lease) summary() summary {
	switch {
	case l.Token == 0:
		return summary{}
	case l.Released:
		return summary{hashOf(l.Owner), 0, l.Until}
	}
	return summary{hashOf(l.Owner), countOf(l.Token), l.Until}
}

// A group is the summaries of some workers in a row, up to the last that is used.
type group []byte

func decodeGroup(entry engine.Entry) (group, error) {
	if len(entry.Value)%summarySize != 0 || len(entry.Value) > groupSize*summarySize {
		return nil, engine.Damaged(entry.Key)
	}
	return entry.Value, nil
}

// with returns a copy in which a worker has another summary.
func (g group) with(worker int64, s summary) group {
	start := int(worker%groupSize) * summarySize
	changed := make(group, max(len(g), start+summarySize))
	copy(changed, g)
	binary.BigEndian.PutUint64(changed[start:], s.owner)
	binary.BigEndian.PutUint64(changed[start+8:], uint64(s.count))
	binary.BigEndian.PutUint64(changed[start+16:], uint64(s.until))
	return changed
}

// summaries are those of a whole pool.
type summaries [maxWorkers / groupSize]group

func (all *summaries) of(worker int64) summary {
	g, start := all[worker/groupSize], int(worker%groupSize)*summarySize
	if start >= len(g) {
		return summary{}
	}
	s, order := g[start:start+summarySize], binary.BigEndian
	return summary{order.Uint64(s), int64(order.Uint64(s[8:])), int64(order.Uint64(s[16:]))}
}

// groupsOf takes a pool's prefix, or the key of one of its leases, and returns the prefix of its groups.
func groupsOf(key string) string {
	return groupsPrefix + key[len(leasesPrefix):strings.LastIndexByte(key, '/')+1]
}

func readSummaries(tx *engine.Tx, pool []byte) *summaries {
	all, prefix := new(summaries), groupsOf(poolPrefix(pool))
	for _, entry := range tx.Scan(engine.Prefix(prefix), len(all)) {
		g, err := decodeGroup(entry)
		tx.Fail(err)
		number, err := strconv.ParseUint(entry.Key[len(prefix):], 16, 8)
		if err != nil || int(number) >= len(all) {
			tx.Fail(engine.Damaged(entry.Key))
			break
		}
		all[number] = g
	}
	return all
}

// putSummary takes the key of the worker's lease.
func putSummary(tx *engine.Tx, key string, worker int64, s summary) {
	groupKey := fmt.Sprintf("%s%02x", groupsOf(key), worker/groupSize)
	g, err := decodeGroup(tx.Get(groupKey))
	tx.Fail(err)
	tx.Put(groupKey, g.with(worker, s))
}
