// Package once makes a command safe to retry: with ONCE, it gives the same reply to the same token.
//
// Its invariants are these.
//
//   - A reply is stored under its token before it is sent, in the same commit as all that the command wrote.
//     So whatever became of an earlier try, a retry finds either all of it or none.
//   - That commit rests on the token being unused. Of two servers that race, one is run again, and finds the other's
//     reply.
//   - An error is not stored, and leaves the token unused.
package once

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/sweep"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	maxToken = 256
	// maxReply fits in any engine's commit, beside what a pipeline has put there.
	maxReply = 512 << 10
	// sweepPeriod is how often expired tokens are removed, and other servers' counted.
	sweepPeriod = time.Minute

	details = "With `ONCE`, a retry with the same token gets the same reply: see [Safe retries](retries.md)."
)

// ErrOtherRequest refuses a token that is not a retry's.
var ErrOtherRequest = command.Errorf(
	"the ONCE token has been used with another request; give each request a token of its own")

var (
	tokenArg = &command.Arg{Name: "token", Token: "ONCE"}

	errToken        = command.Errorf("a ONCE token must have 1 to %d bytes", maxToken)
	errReplyTooLong = command.Errorf("with ONCE a reply may have at most %d KiB; ask for fewer at a time", maxReply>>10)
	errFull         = command.OutOfMemory.Errorf(
		"the ONCE tokens have used their space; raise --once-space, or lower --once-retention")
	errMustWait = errors.New("the command must wait, which it cannot do in a transaction")
)

// Options set up Tokens.
type Options struct {
	Runner *transact.Runner
	// Retention is how long a reply is kept.
	Retention time.Duration
	// Space bounds the bytes that the tokens and their replies take, unless it is 0.
	Space int64
}

// Tokens keeps the replies.
type Tokens struct {
	Options
	records *sweep.Sweeper
}

// Start begins to remove the tokens that have expired.
func Start(options Options) *Tokens {
	keys := options.Runner.Keys
	newJudge := func() func(engine.Entry) bool {
		now := keys.Clock.Now()
		return func(entry engine.Entry) bool {
			r, err := decode(entry)
			return err == nil && r.deadline < now
		}
	}
	return &Tokens{options, sweep.Start(sweep.Options{
		Engine: keys.Engine, Range: Range,
		Period: min(sweepPeriod, options.Retention), Space: options.Space, NewJudge: newJudge,
	})}
}

// Close ends the work in the background.
func (t *Tokens) Close() error { return t.records.Close() }

// Flush forgets every token.
func (t *Tokens) Flush(ctx context.Context) error {
	return engine.UpdateEach(ctx, t.Runner.Keys.Engine, Range, t.records.Delete)
}

// Metrics says how near the tokens are to their limit.
func (t *Tokens) Metrics() command.Metrics {
	used := func() float64 { return float64(t.records.Used()) / float64(max(1, t.Space)) }
	return command.Metrics{
		command.Gauge("nextid_once_space_used_ratio", "How much of their space the ONCE tokens have used.", used),
	}
}

// Token is a request's token, or nil.
func Token(call *command.Call) []byte { return call.Bytes(tokenArg) }

// Offer gives the option to each command that has the flag [command.TakesOnce].
func (t *Tokens) Offer(families ...command.Family) []command.Family {
	families = slices.Clone(families)
	for i := range families {
		specs := slices.Clone(families[i].Specs)
		for j := range specs {
			if specs[j].Flags.Has(command.TakesOnce) {
				specs[j] = t.withOption(specs[j])
			}
		}
		families[i].Specs = specs
	}
	return families
}

func (t *Tokens) withOption(spec command.Spec) command.Spec {
	r := &retriable{Tokens: t, handler: spec.Run, args: leavesOf(spec.Args)}
	r.body = r.runInTx
	spec.Args, spec.Run = append(slices.Clip(spec.Args), tokenArg), r.run
	spec.StoresWith = append(slices.Clip(spec.StoresWith), tokenArg)
	if spec.Details != "" {
		spec.Details += " "
	}
	spec.Details += details
	return spec
}

// A retriable is one command with the option.
type retriable struct {
	*Tokens
	handler func(*command.Call) error
	args    []*command.Arg
	body    transact.Body // runInTx, bound once
}

func (r *retriable) run(call *command.Call) error {
	if !call.Has(tokenArg) {
		return r.handler(call)
	}
	if size := len(Token(call)); size == 0 || size > maxToken {
		return errToken
	}
	start := call.Reply.Len()
	err := r.Runner.Update(call, r.body)
	if !errors.Is(err, errMustWait) {
		return err
	}
	call.Reply.Truncate(start)
	return r.runThenStore(call)
}

func (r *retriable) runInTx(call *command.Call, tx *transact.Tx) error {
	err := r.answer(call, tx, func(call *command.Call) error { return tx.Include(call, r.handler) })
	if errors.Is(err, command.ErrMustBlock) {
		return errMustWait
	}
	return err
}

// runThenStore is for a command that waits, as IDs may for the clock. If a rival
// stores its reply first, ours is never sent, so its IDs are only skipped.
func (r *retriable) runThenStore(call *command.Call) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	if _, err := transact.Alone(call); err != nil {
		return err
	}
	start := call.Reply.Len()
	if err := r.handler(call); err != nil {
		return err
	}
	reply := slices.Clone(call.Reply.Buffer[start:])
	call.Reply.Truncate(start)
	return r.Runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		return r.answer(call, tx, func(call *command.Call) error { return replay(call, reply) })
	})
}

// answer gives the token's reply. If it has none yet, write makes one.
func (r *retriable) answer(call *command.Call, tx *transact.Tx, write func(*command.Call) error) error {
	key, request := keyOf(Token(call)), digestOf(call, r.args)
	stored, err := decode(tx.Get(key))
	isUsed := stored.deadline >= tx.Now()
	switch {
	case err != nil:
		return err
	case isUsed && stored.request != request:
		return ErrOtherRequest
	case isUsed:
		return replay(call, stored.reply)
	case tx.Failed() && call.Command.Scope == "": // This run is thrown away, so it should use up no IDs.
		return tx.Writable()
	case r.records.IsFull():
		return errFull
	}
	if err := r.Runner.NeedFormat(engine.SecondFormat, "a ONCE token"); err != nil {
		return err
	}
	start := call.Reply.Len()
	if err := tx.Keys.Atomically(nil, func() error { return write(call) }); err != nil {
		return err
	}
	reply := call.Reply.Buffer[start:]
	if len(reply) > maxReply {
		return errReplyTooLong
	}
	// The skew keeps a server whose clock is ahead from forgetting the token early.
	deadline := tx.Now() + clock.Of(r.Retention) + r.Runner.Keys.ClockSkew
	r.records.Put(tx.Tx, key, record{deadline, request, reply}.encode())
	return nil
}

func replay(call *command.Call, reply []byte) error {
	if err := call.Reserve(len(reply)); err != nil {
		return err
	}
	call.Reply.Buffer = append(call.Reply.Buffer, reply...)
	return nil
}
