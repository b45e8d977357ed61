package series

import (
	"math/big"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// A scanner reads up to count records from the start of a span.
type scanner func(span engine.Range, count int) []engine.Entry

// startPage reads a page of a listing, whose keys all start with within, and writes the reply up to its items.
//
// A cursor is the rest of the next record's key, read as one decimal number. A byte 1 before it keeps leading zeros.
func startPage(call *command.Call, within string, span engine.Range, scan scanner) ([]engine.Entry, error) {
	const longestCursor = 3 * maxCountKey
	if text := call.Text(cursorArg); text != "0" {
		cursor, isNumber := new(big.Int).SetString(text[:min(len(text), longestCursor)], 10)
		if !isNumber || len(text) > longestCursor || cursor.Sign() <= 0 || cursor.Bytes()[0] != 1 {
			return nil, command.ErrCursor
		}
		span.From = max(span.From, within+string(cursor.Bytes()[1:]))
	}
	size, next := int(call.IntOr(pageArg, defaultPage)), "0"
	page := scan(span, size+1)
	if len(page) > size {
		next = new(big.Int).SetBytes([]byte("\x01" + page[size].Key[len(within):])).String()
		page = page[:size]
	}
	call.Reply.Array(2)
	call.Reply.Text(next)
	return page, nil
}

func (all *Series) names(call *command.Call, tx *transact.Tx) error {
	page, err := startPage(call, definitionPrefix, definitionRange, func(span engine.Range, count int) []engine.Entry {
		if call.PermitsAllKeys(command.ToInspect) {
			return tx.Scan(span, count)
		}
		return permittedDefinitions(call, tx, span, count)
	})
	if err != nil {
		return err
	}
	call.Reply.Array(len(page))
	for _, record := range page {
		call.Reply.Text(record.Key[len(definitionPrefix):])
	}
	return nil
}

// permittedDefinitions scans for the series that the user may see. It passes over any number of others,
// since a cursor that stopped at one would give its name away.
func permittedDefinitions(call *command.Call, tx *transact.Tx, span engine.Range, count int) (found []engine.Entry) {
	for {
		records := tx.Scan(span, maxPage)
		for _, record := range records {
			if len(found) < count && call.Permits(command.ToInspect, record.Key[len(definitionPrefix):]) {
				found = append(found, record)
			}
		}
		if len(found) == count || len(records) < maxPage {
			return found
		}
		span = span.After(records[len(records)-1].Key)
	}
}
