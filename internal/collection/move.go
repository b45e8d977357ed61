package collection

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

var errDraft = wrongStore("it has an unfinished copy from a move that has since ended; " +
	"give the address of the database that the move ended in. " +
	"If this is that one and has lost commits, restore it, or run `nextid postgres adopt` to keep what it has")

// A Move takes collections into a database. Until all is copied, that has an owner whom no server accepts.
// A later Move takes it over, so one that was cut short can be run again, and two cannot both go on.
type Move struct {
	Binding
	// IsCopied is set by Claim if only the old records are left to remove.
	// Otherwise the caller sets it, and claims again.
	IsCopied bool
	draft    string
}

// Claim stops the servers from using the collections.
func (m *Move) Claim(ctx context.Context, found table.Stamp) (table.Claim, error) {
	id := uuid.NewString()
	claim, err := m.bind(ctx, func(h *head) error {
		owner, _, _ := strings.Cut(found.Owner, " ")
		switch {
		case h.Moving && h.Database == "":
			return errMoving
		case owner != "" && owner != h.Database:
			return errNotOurs
		case h.Database == "":
			h.Database, h.Moving = id, true
		case owner == "" && !h.Moving && !h.IsPending:
			return errLost
		case owner != found.Owner && !h.Moving && !h.IsPending:
			// To copy again would empty the database, and the old records are gone.
			return errDraft
		}
		return nil
	})
	switch {
	case err != nil:
	case found.Owner == claim.ID:
		m.IsCopied = true
	case m.draft != "" && found.Owner != m.draft:
		err = wrongStore("another move has taken over from this one")
	case !m.IsCopied:
		m.draft = claim.ID + " is moving in, try " + id
		claim.ID = m.draft
	}
	return claim, err
}

// Confirm lets the servers use the database, once it has everything.
func (m *Move) Confirm(ctx context.Context) error {
	if !m.IsCopied {
		return nil
	}
	_, err := m.change(ctx, func(h *head) error {
		h.Moving, h.IsPending, h.Usage = false, false, Usage{}
		return nil
	})
	return err
}

// eachPage visits the records under a prefix in the server's own engine, a few at a time.
func (m *Move) eachPage(ctx context.Context, prefix string, use func([]engine.Entry) error) error {
	full := engine.Limits{Operations: pageSize, Bytes: math.MaxInt}
	return engine.InPages(ctx, m.Own, engine.Prefix(prefix), full, use)
}

// A Part is some of a collection's records, as a Move copies them.
type Part struct {
	Prefix string
	// IsCounted says that each record is one of the collection's items.
	IsCounted bool
	// Row, if set, gives the records that must be written together in the place of one.
	// It reads the server's own engine.
	Row func(tx *engine.Tx, entry engine.Entry) []engine.Entry
}

const (
	// pageSize lets any page of deletions fit in one commit of etcd.
	pageSize = 100
	// commitBytes ends a commit early, so that large jobs cross a slow network within the database's timeout.
	commitBytes = 1 << 20
)

// Copy writes a Part to a database, and reports the records that it has copied.
func (m *Move) Copy(ctx context.Context, to engine.Engine, part Part, copied func(records int)) error {
	return m.eachPage(ctx, part.Prefix, func(page []engine.Entry) error {
		rows, err := part.rowsOf(ctx, m.Own, page)
		for err == nil && len(rows) > 0 {
			var count int
			err = to.Update(ctx, func(tx *engine.Tx) error {
				count = putSome(tx, rows)
				return nil
			})
			copied(count)
			rows = rows[count:]
		}
		return err
	})
}

// putSome writes the first rows, and returns how many.
func putSome(tx *engine.Tx, rows [][]engine.Entry) (count int) {
	for size := 0; count < len(rows) && size < commitBytes; count++ {
		for _, entry := range rows[count] {
			if entry.Exists() {
				tx.Put(entry.Key, entry.Value)
				size += len(entry.Value)
			}
		}
	}
	return count
}

func (p Part) rowsOf(ctx context.Context, own engine.Engine, page []engine.Entry) (rows [][]engine.Entry, err error) {
	if p.Row == nil {
		return slices.Collect(slices.Chunk(page, 1)), nil
	}
	err = own.View(ctx, func(tx *engine.Tx) error {
		rows = nil
		for _, entry := range page {
			rows = append(rows, p.Row(tx, entry))
		}
		return nil
	})
	return rows, err
}

// RemoveOld deletes the collections' records from the server's own engine, but for their heads and some keys.
func (m *Move) RemoveOld(ctx context.Context, kept ...string) (err error) {
	for _, name := range m.Names {
		kept := append(slices.Clip(kept), engine.HeadKey(name), engine.TurnKey(name))
		remove := func(page []engine.Entry) error {
			return m.Own.Update(ctx, func(tx *engine.Tx) error {
				for _, entry := range page {
					if !slices.Contains(kept, entry.Key) {
						tx.Delete(entry.Key)
					}
				}
				return nil
			})
		}
		err = errors.Join(err, m.eachPage(ctx, name+"/", remove))
	}
	return err
}
