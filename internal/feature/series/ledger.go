package series

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/once"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// maxLedgerCount is as many entries as fit in any engine's commit.
	maxLedgerCount = 100
	maxReason      = 1024
)

var errSuspended = command.Errorf("the ledger has been restored, and does not know the numbers " +
	"given since its backup; record those with SERIES.SKIP, and then send SERIES.RESUME")

// advanceLedger stores the count and its entries in one commit, so no number is left out. It returns the last.
func (all *Series) advanceLedger(call *command.Call, tx *engine.Tx, s *series, n number, count int64) (int64, error) {
	name := call.Bytes(nameArg)
	key := countKey(name, n)
	record := tx.Get(key)
	stored, err := s.decodeCount(record, n.period)
	switch {
	case err != nil:
		return 0, err
	case s.IsSuspended:
		return 0, errSuspended
	case count > maxLedgerCount:
		return 0, command.Errorf("a ledger gives at most %d numbers at a time", maxLedgerCount)
	case all.records.IsFull():
		return 0, errFull
	}
	after, err := stored.Advance(uint64(count))
	if err != nil {
		return 0, s.errTooFew(stored)
	}
	value := engine.Encode(entry{TimeMs: all.Wall().UnixMilli(), Token: once.Token(call)})
	for i := range count {
		n.count = stored.Last + 1 + i
		all.records.Put(tx, entryKey(name, n), value)
	}
	if token := once.Token(call); token != nil {
		given := receipt{Scope: string(n.scope), Period: n.period, Last: after.Last, Count: count}
		all.records.Put(tx, tokenKey(name, token), engine.Encode(given))
	}
	all.storeCount(tx, key, record, s.encodeCount(after))
	return after.Last, nil
}

// replayLedger answers a retry that comes after package once has forgotten its token, since a second
// number for one invoice would be a gap in the books. It reports whether the token has been used.
func (s *series) replayLedger(call *command.Call, tx *engine.Tx, n number, count int64) (isUsed bool, err error) {
	token := once.Token(call)
	if !s.IsLedger || token == nil {
		return false, nil
	}
	record := tx.Get(tokenKey(call.Bytes(nameArg), token))
	if !record.Exists() {
		return false, nil
	}
	given, err := engine.Decode[receipt](record)
	if err != nil {
		return true, err
	}
	if given.Scope != string(n.scope) || given.Count != count {
		return true, once.ErrOtherRequest
	}
	n.period, n.count = given.Period, given.Last
	s.writeNumbers(call, n, count)
	return true, nil
}

func (all *Series) findLedger(call *command.Call, tx *transact.Tx) (*series, error) {
	s, err := all.mustFind(tx.Tx, call.Bytes(nameArg))
	if err == nil && !s.IsLedger {
		err = command.Errorf("the series was made without LEDGER, so it keeps no record of its numbers")
	}
	return s, err
}

// findNumber reads the arguments of SERIES.VOID and SERIES.SKIP.
func (all *Series) findNumber(call *command.Call, tx *transact.Tx) (*series, number, error) {
	reason := call.Text(reasonArg)
	if strings.TrimSpace(reason) == "" || len(reason) > maxReason || !utf8.ValidString(reason) {
		return nil, number{}, command.Errorf("a reason must be 1 to %d bytes of UTF-8", maxReason)
	}
	s, err := all.findLedger(call, tx)
	if err != nil {
		return nil, number{}, err
	}
	n, err := s.parseNumber(call.Text(numberArg))
	return s, n, err
}

func (all *Series) void(call *command.Call, tx *transact.Tx) error {
	_, n, err := all.findNumber(call, tx)
	if err != nil {
		return err
	}
	key := entryKey(call.Bytes(nameArg), n)
	record := tx.Get(key)
	e, err := engine.Decode[entry](record)
	if err != nil {
		return err
	}
	if !record.Exists() || e.Skipped > 0 {
		return command.Errorf("the ledger has not issued '%s'", command.Excerpt(call.Bytes(numberArg)))
	}
	isNew := e.Reason == ""
	if isNew {
		e.VoidedMs, e.Reason = all.Wall().UnixMilli(), call.Text(reasonArg)
		tx.Put(key, engine.Encode(e))
	}
	call.Reply.Flag(isNew)
	return nil
}

func (all *Series) skip(call *command.Call, tx *transact.Tx) error {
	s, n, err := all.findNumber(call, tx)
	if err != nil {
		return err
	}
	name := call.Bytes(nameArg)
	key := countKey(name, n)
	record := tx.Get(key)
	stored, err := s.decodeCount(record, n.period)
	if err != nil {
		return err
	}
	skipped := max(0, n.count-stored.Last)
	if skipped > 0 && all.records.IsFull() {
		return errFull
	}
	if skipped > 0 {
		run := entry{TimeMs: all.Wall().UnixMilli(), Skipped: skipped, Reason: call.Text(reasonArg)}
		all.records.Put(tx.Tx, entryKey(name, n), engine.Encode(run))
		all.storeCount(tx.Tx, key, record, s.encodeCount(stored.ReserveThrough(n.count)))
	}
	call.Reply.Int(skipped)
	return nil
}

func (all *Series) resume(call *command.Call, tx *transact.Tx) error {
	s, err := all.findLedger(call, tx)
	if err != nil {
		return err
	}
	if d := s.definition; d.IsSuspended {
		d.IsSuspended = false
		tx.Put(definitionKey(call.Bytes(nameArg)), engine.Encode(d))
	}
	call.Reply.OK()
	return nil
}

func (all *Series) list(call *command.Call, tx *transact.Tx) error {
	s, err := all.findLedger(call, tx)
	if err != nil {
		return err
	}
	name := call.Bytes(nameArg)
	within := entryPrefix + string(name) + "\x00"
	if call.Has(scopeArg) {
		err = s.checkScope(scopeOf(call))
		within += call.Text(scopeArg) + "\x00"
	}
	span := engine.Prefix(within)
	if call.Has(fromArg) && err == nil {
		var from number
		from, err = s.parseNumber(call.Text(fromArg))
		span.From = max(span.From, entryKey(name, from))
	}
	if err != nil {
		return err
	}
	page, err := startPage(call, within, span, tx.Scan)
	if err != nil {
		return err
	}
	call.Reply.Array(len(page))
	for _, record := range page {
		if err := s.writeEntry(call, record); err != nil {
			return err
		}
	}
	return nil
}

func (s *series) writeEntry(call *command.Call, record engine.Entry) error {
	const namesAndNumbers = 256 // is room for the fields' names and integers
	_, n, keyErr := parseKey(record.Key)
	e, err := engine.Decode[entry](record)
	if err := cmp.Or(keyErr, err, call.Reserve(namesAndNumbers+2*maxNumber+len(record.Value))); err != nil {
		return err
	}
	reply, state, first := call.Reply, "issued", n
	switch {
	case e.Skipped > 0:
		state, first.count = "skipped", n.count-(e.Skipped-1)
	case e.Reason != "":
		state = "void"
	}
	reply.Map(7)
	reply.Text("number")
	s.writeNumber(reply, first)
	reply.TextField("state", state)
	reply.TextOrNullField("token", string(e.Token))
	reply.IntField("time_ms", e.TimeMs)
	reply.TextOrNullField("reason", e.Reason)
	reply.IntOrNullField("voided_ms", e.VoidedMs)
	reply.Text("through")
	if e.Skipped > 0 {
		s.writeNumber(reply, n)
	} else {
		reply.Null()
	}
	return nil
}
