package kv

import (
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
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

func (k *Keys) listingSpecs() []command.Spec {
	return []command.Spec{{
		Name:    "SCAN",
		Summary: "Gives `[cursor, keys]`, a page at a time, from cursor 0 until the cursor is 0 again.",
		Details: "A page looks at up to 10,000 keys. Cursors stay valid across a restart.",
		Args:    []*command.Arg{cursorArg, matchArg, scanCountArg, typeArg},
		Flags:   command.LikeRedis,
		Run:     k.scan,
	}, {
		Name:    "KEYS",
		Summary: "Gives all the keys that match a glob pattern.",
		Args:    []*command.Arg{patternArg},
		Run:     k.keys,
	}, {
		Name:    "DBSIZE",
		Summary: "Counts the keys.",
		Run: func(call *command.Call) error {
			keys, err := k.space.Count(call)
			call.Reply.Int(keys)
			return err
		},
	}}
}

func (k *Keys) scan(call *command.Call) error {
	cursor, err := strconv.ParseUint(call.Text(cursorArg), 10, 64)
	if err != nil {
		return command.ErrCursor
	}
	count, pattern := call.IntOr(scanCountArg, defaultScanCount), "*"
	if count < 1 {
		return command.ErrSyntax
	}
	if call.Has(matchArg) {
		pattern = call.Text(matchArg)
	}
	var found listing
	if cursor, err = k.list(call, &found, cursor, int(min(count, largestScanCount)), pattern); err != nil {
		return err
	}
	call.Reply.Array(2)
	call.Reply.Decimal(cursor)
	found.write(call.Reply)
	return nil
}

func (k *Keys) keys(call *command.Call) error {
	var found listing
	for cursor := uint64(0); ; {
		var err error
		if cursor, err = k.list(call, &found, cursor, largestScanCount, call.Text(patternArg)); err != nil {
			return err
		}
		if cursor == 0 {
			found.write(call.Reply)
			return nil
		}
	}
}

type listing struct {
	names     []string
	replySize int
}

// list adds a page of matching keys, and makes room for them in the reply.
func (k *Keys) list(call *command.Call, found *listing, cursor uint64, count int, pattern string) (uint64, error) {
	if err := command.CheckPattern([]byte(pattern)); err != nil {
		return 0, err
	}
	ctx, err := call.Block()
	if err != nil {
		return 0, err
	}
	wantedType := call.Text(typeArg)
	next, err := k.space.Scan(ctx, cursor, count, func(name string, kind keyspace.Kind) {
		if command.Match(pattern, name) && (!call.Has(typeArg) || strings.EqualFold(wantedType, kind.String())) {
			found.names = append(found.names, name)
			found.replySize += command.BulkSize(len(name))
		}
	})
	if err != nil {
		return 0, err
	}
	return next, call.Reserve(found.replySize)
}

func (l *listing) write(reply *command.Reply) {
	reply.Array(len(l.names))
	for _, name := range l.names {
		reply.Text(name)
	}
}
