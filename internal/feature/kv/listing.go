package kv

import (
	"context"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	defaultScanCount = 10
	largestScanCount = 10_000
)

var (
	cursorArg    = &command.Arg{Name: "cursor"}
	patternArg   = &command.Arg{Name: "pattern"}
	matchArg     = &command.Arg{Name: "pattern", Token: "MATCH"}
	scanCountArg = &command.Arg{Name: "n", Token: "COUNT", Kind: command.Integer}
	typeArg      = &command.Arg{Name: "type", Token: "TYPE"}
)

// listingSpecs are not for scripts. In a cluster no commit can rest on
// a listing, so a script that acted on one would not be atomic.
func (k *Keys) listingSpecs() []command.Spec {
	return []command.Spec{{
		Name:    "SCAN",
		Summary: "Gives `[cursor, keys]`, a page at a time, from cursor 0 until the cursor is 0 again.",
		Details: "A page looks at up to 10,000 keys. Cursors stay valid across a restart.",
		Args:    []*command.Arg{cursorArg, matchArg, scanCountArg, typeArg},
		Flags:   command.LikeRedis | command.NoScript,
		Access:  command.In(category.Keyspace | category.Read | category.Slow).ChecksAtRunTime(),
		Run:     k.scan,
	}, {
		Name:    "KEYS",
		Summary: "Gives all the keys that match a glob pattern.",
		Args:    []*command.Arg{patternArg},
		Flags:   command.NoScript,
		Access:  command.In(category.Keyspace | category.Read | category.Slow | category.Dangerous).ChecksAtRunTime(),
		Run:     k.keys,
	}, {
		Name:    "DBSIZE",
		Summary: "Counts the keys.",
		Flags:   command.NoScript,
		Access:  command.In(category.Keyspace | category.Read | category.Fast).TouchesNothing(),
		Run:     k.count,
	}}
}

// A scanRequest is the arguments that SCAN and HSCAN share.
type scanRequest struct {
	cursor  uint64
	count   int
	pattern string
}

func scanRequestOf(call *command.Call) (scanRequest, error) {
	cursor, err := strconv.ParseUint(call.Text(cursorArg), 10, 64)
	if err != nil {
		return scanRequest{}, command.ErrCursor
	}
	count, pattern := call.IntOr(scanCountArg, defaultScanCount), "*"
	if count < 1 {
		return scanRequest{}, command.ErrSyntax
	}
	if call.Has(matchArg) {
		pattern = call.Text(matchArg)
	}
	return scanRequest{cursor, int(min(count, largestScanCount)), pattern}, command.CheckPattern([]byte(pattern))
}

func (k *Keys) scan(call *command.Call) error {
	request, err := scanRequestOf(call)
	if err != nil {
		return err
	}
	return k.survey(call, func(_ context.Context, tx *transact.Tx) error {
		found := listing{pattern: request.pattern}
		next, err := found.addPage(call, tx, request.cursor, request.count)
		if err != nil {
			return err
		}
		call.Reply.Array(2)
		call.Reply.Decimal(next)
		found.write(call.Reply)
		return nil
	})
}

func (k *Keys) keys(call *command.Call) error {
	if err := command.CheckPattern(call.Bytes(patternArg)); err != nil {
		return err
	}
	return k.survey(call, func(ctx context.Context, tx *transact.Tx) (err error) {
		found := listing{pattern: call.Text(patternArg)}
		for cursor := uint64(0); ctx.Err() == nil; {
			cursor, err = found.addPage(call, tx, cursor, largestScanCount)
			if err != nil {
				return err
			}
			if cursor == 0 {
				found.write(call.Reply)
				return nil
			}
		}
		return ctx.Err()
	})
}

func (k *Keys) count(call *command.Call) error {
	return k.survey(call, func(_ context.Context, tx *transact.Tx) error {
		call.Reply.Int(tx.Keys.Count())
		return nil
	})
}

// survey runs a read that may visit every key, where it holds up no event loop.
func (k *Keys) survey(call *command.Call, read func(context.Context, *transact.Tx) error) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	if _, err := transact.Alone(call); err != nil {
		return err
	}
	return k.runner.View(call, func(_ *command.Call, tx *transact.Tx) error {
		if tx.Mode() == engine.ReadWrite { // A MULTI that writes must be short, or exclusive.
			return tx.Exclusive()
		}
		return read(ctx, tx)
	})
}

// A listing is the keys found so far that match a pattern.
type listing struct {
	pattern   string
	names     []string
	replySize int
}

// addPage also makes room for the keys in the reply.
func (l *listing) addPage(call *command.Call, tx *transact.Tx, cursor uint64, count int) (next uint64, err error) {
	wantedType, takesAnyType := call.Text(typeArg), !call.Has(typeArg)
	next = tx.Keys.Scan(cursor, count, func(name string, kind keyspace.Kind) {
		isWanted := command.Match(l.pattern, name) && (takesAnyType || strings.EqualFold(wantedType, kind.String()))
		if isWanted && call.Permits(command.ToInspect, name) {
			l.names = append(l.names, name)
			l.replySize += command.BulkSize(len(name))
		}
	})
	return next, call.Reserve(l.replySize)
}

func (l *listing) write(reply *command.Reply) {
	reply.Array(len(l.names))
	for _, name := range l.names {
		reply.Text(name)
	}
}
