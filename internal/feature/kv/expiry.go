package kv

import (
	"math"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A timeForm is one of Redis's four ways to write a deadline.
type timeForm struct {
	unitMs   int64
	absolute bool
	name     string
}

var (
	seconds          = timeForm{1000, false, "seconds"}
	milliseconds     = timeForm{1, false, "milliseconds"}
	unixSeconds      = timeForm{1000, true, "unix-seconds"}
	unixMilliseconds = timeForm{1, true, "unix-milliseconds"}
)

// deadline converts an amount in this form to a time, which may be in the past.
func (f timeForm) deadline(call *command.Call, tx *transact.Tx, amount int64) (keyspace.Time, error) {
	base := tx.Now()
	if f.absolute {
		base = keyspace.Time(-tx.Keys.UnixMs(0)) // The Unix epoch may be before the clock's own.
	}
	if amount > (math.MaxInt64-max(int64(base), 0))/f.unitMs || amount < math.MinInt64/f.unitMs {
		return 0, invalidExpiry(call)
	}
	const longAgo = 1 // Anything less could pass for Never.
	return max(base+keyspace.Time(max(amount, 0)*f.unitMs), longAgo), nil
}

func invalidExpiry(call *command.Call) error {
	return command.Errorf("invalid expire time in '%s' command", call.Command.FullName)
}

var (
	nxArg = command.NewFlag("NX")
	xxArg = command.NewFlag("XX")
	gtArg = command.NewFlag("GT")
	ltArg = command.NewFlag("LT")
)

func (k *Keys) expirySpecs() []command.Spec {
	const conditions = " NX needs it to have none, XX to have one, GT an earlier one and LT a later one."
	return []command.Spec{
		k.expireSpec("EXPIRE", "Gives a key a deadline, and answers 1 or 0."+conditions, seconds),
		k.expireSpec("PEXPIRE", "Is EXPIRE in milliseconds.", milliseconds),
		k.expireSpec("EXPIREAT", "Is EXPIRE at a Unix time.", unixSeconds),
		k.expireSpec("PEXPIREAT", "Is EXPIREAT in milliseconds.", unixMilliseconds),
		k.reads("TTL", "Gives the seconds left; -1 for no deadline, and -2 for no key.",
			keyRead.Reads(keyArg), seconds.report, keyArg),
		k.reads("PTTL", "Is TTL in milliseconds.", keyRead.Reads(keyArg), milliseconds.report, keyArg),
		k.reads("EXPIRETIME", "Is TTL as a Unix time.", keyRead.Reads(keyArg), unixSeconds.report, keyArg),
		k.reads("PEXPIRETIME", "Is EXPIRETIME in milliseconds.",
			keyRead.Reads(keyArg), unixMilliseconds.report, keyArg),
		k.writes("PERSIST", "Removes a key's deadline, and answers 1 or 0.",
			keyWrite.Writes(keyArg), persist, keyArg),
	}
}

func (k *Keys) expireSpec(name, summary string, form timeForm) command.Spec {
	amountArg := &command.Arg{Name: form.name, Kind: command.Integer}
	spec := k.writes(name, summary, keyWrite.Writes(keyArg), func(call *command.Call, tx *transact.Tx) error {
		switch {
		case call.Has(nxArg) && (call.Has(xxArg) || call.Has(gtArg) || call.Has(ltArg)):
			return command.Errorf("NX and XX, GT or LT options at the same time are not compatible")
		case call.Has(gtArg) && call.Has(ltArg):
			return command.Errorf("GT and LT options at the same time are not compatible")
		}
		deadline, err := form.deadline(call, tx, call.Int(amountArg))
		if err != nil {
			return err
		}
		key := call.Bytes(keyArg)
		record := tx.Keys.Get(key)
		allowed := record.Exists() && meetsConditions(call, record.Deadline, deadline)
		if allowed && deadline <= tx.Now() {
			tx.Keys.Delete(key)
		} else if allowed {
			tx.Keys.SetDeadline(key, deadline)
		}
		call.Reply.Flag(allowed)
		return nil
	}, keyArg, amountArg, nxArg, xxArg, gtArg, ltArg)
	spec.UnknownOptionPrefix = "Unsupported option "
	return spec
}

func meetsConditions(call *command.Call, current, proposed keyspace.Time) bool {
	if current == keyspace.Never {
		return !call.Has(xxArg) && !call.Has(gtArg)
	}
	return !call.Has(nxArg) && (!call.Has(gtArg) || proposed > current) && (!call.Has(ltArg) || proposed < current)
}

func (f timeForm) report(call *command.Call, tx *transact.Tx) error {
	record := tx.Keys.Get(call.Bytes(keyArg))
	ms := int64(max(0, record.Deadline-tx.Now()))
	if f.absolute {
		ms = tx.Keys.UnixMs(record.Deadline)
	}
	switch {
	case !record.Exists():
		call.Reply.Int(-2)
	case record.Deadline == keyspace.Never:
		call.Reply.Int(-1)
	default:
		call.Reply.Int(ms/f.unitMs + 2*(ms%f.unitMs)/f.unitMs) // to the nearest unit
	}
	return nil
}

func persist(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	had := tx.Keys.Get(key).Deadline != keyspace.Never
	if had {
		tx.Keys.SetDeadline(key, keyspace.Never)
	}
	call.Reply.Flag(had)
	return nil
}
