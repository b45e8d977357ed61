package keyspace

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// Tokens come from a counter that is raised in the commit that grants one. A
// single server has one counter. In a cluster all grants would then conflict, so
// names are spread over many, and the one is only a floor under them all.
const (
	tokensKey     = "tokens"
	tokenCounters = 1 << 16
)

// tokenKeys are the counters that a name's next token must be above. It is stored in the last.
func (k *Keyspace) tokenKeys(name string) []string {
	if k.shared == nil {
		return []string{tokensKey}
	}
	return []string{tokensKey, fmt.Sprintf("%s/%04x", tokensKey, cursorOf(name)%tokenCounters)}
}

// Grant is Put for a string, and gives it a token above all that its name has had.
func (tx *Tx) Grant(name []byte, record Record) (token int64, err error) {
	if err := tx.Writable(); err != nil {
		return 0, err
	}
	keys := tx.k.tokenKeys(string(name))
	for _, key := range keys {
		last, err := store.Decode[int64](tx.sideRecord(key))
		tx.Fail(err)
		token = max(token, last+1)
	}
	if token > command.MaxExact {
		return 0, command.Errorf("the tokens have reached 2^53")
	}
	counter := tx.sides[keys[len(keys)-1]]
	counter.put = strconv.AppendInt(nil, token, 10)
	tx.sides[keys[len(keys)-1]] = counter
	if record.Token = token; tx.k.shared != nil {
		record.margin = clock.MaxLag
	}
	return token, tx.Put(name, record)
}

// raiseTokens puts all tokens from now on above what raise makes of the highest stored.
func raiseTokens(ctx context.Context, s store.Store, raise func(stored int64) int64) error {
	floor, revision, err := store.GetJSON[int64](ctx, s, tokensKey)
	if err != nil {
		return err
	}
	for entry, err := range store.All(ctx, s, store.Prefix(tokensKey+"/")) {
		last, damage := store.Decode[int64](entry)
		if err = cmp.Or(err, damage); err != nil {
			return err
		}
		floor = max(floor, last)
	}
	return store.PutJSON(ctx, s, tokensKey, raise(floor), store.Compare{Key: tokensKey, Revision: revision})
}
