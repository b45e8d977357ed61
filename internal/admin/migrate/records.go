package migrate

import (
	"context"
	"errors"

	"github.com/nextid-project/nextid/internal/engine"
)

// A page of records fits in one commit, with a second key read for each, and a last one of up to half a commit's
// bytes.
const (
	pageRecords = 60
	pageBytes   = 512 << 10
)

// A carrier writes one of the folder's records to the cluster, or says why it cannot.
type carrier func(*engine.Tx, engine.Entry) error

// A recordTransfer copies records that are neither keys nor part of a collection.
type recordTransfer struct {
	from, to engine.Engine
	// ranges are copied in order.
	ranges []engine.Range
	// What check writes is thrown away. carry must be safe to repeat.
	check, carry carrier
}

var errOnlyChecking = errors.New("nothing is to be written yet")

// Check fails if Run would.
func (t recordTransfer) Check(ctx context.Context) error {
	return t.eachPage(ctx, func(page []engine.Entry) error {
		err := t.to.Update(ctx, func(tx *engine.Tx) error {
			if err := t.check.all(tx, page); err != nil {
				return err
			}
			return errOnlyChecking
		})
		if errors.Is(err, errOnlyChecking) {
			return nil
		}
		return err
	})
}

// Run returns the number of records.
func (t recordTransfer) Run(ctx context.Context) (count int64, err error) {
	err = t.eachPage(ctx, func(page []engine.Entry) error {
		count += int64(len(page))
		return t.to.Update(ctx, func(tx *engine.Tx) error { return t.carry.all(tx, page) })
	})
	return count, err
}

func (carry carrier) all(tx *engine.Tx, page []engine.Entry) error {
	for _, entry := range page {
		if err := carry(tx, entry); err != nil {
			return err
		}
	}
	return nil
}

func (t recordTransfer) eachPage(ctx context.Context, use func([]engine.Entry) error) error {
	full := engine.Limits{Operations: pageRecords, Bytes: pageBytes}
	for _, span := range t.ranges {
		if err := engine.InPages(ctx, t.from, span, full, use); err != nil {
			return err
		}
	}
	return nil
}
