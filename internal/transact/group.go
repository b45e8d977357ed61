package transact

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
)

const (
	// A group that is not exclusive holds up reads, so it has only so many steps, and so long.
	quickSteps = 128
	quickTime  = 2 * time.Millisecond
	// roomForStep is more keys than any command uses besides those that it names.
	roomForStep = 24
)

// A group runs commands in order in one Tx, and then what they left for later in order too, with their locks held.
//
// Usually that follows the commit. But something may be written on the strength of such work,
// as when a filter is filled and then renamed. A MULTI then does the work before its commit,
// and a pipeline ends its group before that write.
type group struct {
	tx      Tx
	steps   []command.Step
	watches []command.Watch
	taken   int // of the steps, in the last run

	client sharingClient
	inner  command.Call
	spans  []replySpan // of each step's reply
	early  *waiter     // set once the later steps have run ahead of the commit
}

// A replySpan is where a reply is in the group's buffer.
type replySpan struct{ start, end int }

func (r *Runner) newGroup(call *command.Call, steps []command.Step, how sharing) *group {
	g := &group{tx: Tx{runner: r, sharing: how}, steps: steps, spans: make([]replySpan, len(steps))}
	g.client.tx, g.client.replies.RESP3 = &g.tx, call.Reply.RESP3
	g.inner = g.client.newCall(call)
	return g
}

// Transact implements [command.Transactor].
func (r *Runner) Transact(call *command.Call, steps []command.Step, watches []command.Watch) error {
	var err error
	isDivided := slices.ContainsFunc(steps, r.isSeparate)
	if !isDivided {
		err = r.transact(call, r.Keys.Engine, steps, watches)
	}
	if isDivided || errors.Is(err, engine.ErrTooLarge) && slices.ContainsFunc(steps, isOutsideKeys) {
		err = r.transactApart(call, steps, watches)
	}
	if errors.Is(err, engine.ErrTooLarge) {
		return command.ExecAborted.Errorf(
			"Transaction discarded, because its strings must be one commit, and %v", err)
	}
	return err
}

func (r *Runner) isSeparate(step command.Step) bool {
	return r.Separate && r.Engines[step.Command.Scope] != nil
}

func isOutsideKeys(step command.Step) bool { return step.Command.Scope != KeyScope }

func mayPublish(step command.Step) bool {
	return step.Command.Access.Categories.Has(category.PubSub | category.Scripting)
}

func (r *Runner) transact(call *command.Call, e engine.Engine, steps []command.Step, watches []command.Watch) error {
	ctx, err := call.Block()
	if err == nil {
		err = checkKeyCount(steps...)
	}
	if err == nil {
		err = checkTripwires(ctx, watches)
	}
	if err != nil {
		return err
	}
	g := r.newGroup(call, steps, isolated)
	g.watches = watches
	err = g.execute(ctx, e)
	away, isAway := errors.AsType[elsewhere](err)
	// A forwarded transaction's messages must keep their place among those that its client sends here.
	if r.AwaitMessages != nil && (isAway || call.IsPeer()) && slices.ContainsFunc(steps, mayPublish) {
		r.AwaitMessages(ctx)
	}
	if isAway {
		return forwardWatched(call, away.server, steps, watches)
	}
	return err
}

// transactApart is for a MULTI that cannot be one commit. Stock clients wrap every pipeline in one, so it must
// still run: the commands on keys together, then those in a separate engine together, and then each of the rest
// by itself.
func (r *Runner) transactApart(call *command.Call, steps []command.Step, watches []command.Watch) error {
	isOnKeys := func(step command.Step) bool { return !isOutsideKeys(step) }
	if err := r.transactSome(call, steps, isOnKeys, watches); err != nil {
		return err
	}
	separateErr := r.transactSome(call, steps, r.isSeparate, nil)
	for i, step := range steps {
		var err error
		switch {
		case isOnKeys(step):
		case r.isSeparate(step) && !errors.Is(separateErr, engine.ErrTooLarge):
			err = separateErr
		default:
			err = r.transact(call, r.engineOf(step.Command), steps[i:i+1], nil)
		}
		if err != nil {
			command.FailAll(steps[i:i+1], err)
		}
	}
	return nil
}

// transactSome runs the chosen steps together. They must all have one engine.
func (r *Runner) transactSome(
	call *command.Call, steps []command.Step, isChosen func(command.Step) bool, watches []command.Watch,
) error {
	chosen := slices.DeleteFunc(slices.Clone(steps), func(step command.Step) bool { return !isChosen(step) })
	e := r.Keys.Engine
	if len(chosen) > 0 {
		e = r.engineOf(chosen[0].Command)
	}
	if len(chosen)+len(watches) == 0 {
		return nil
	}
	err := r.transact(call, e, chosen, watches)
	for i := range steps {
		if isChosen(steps[i]) {
			steps[i], chosen = chosen[0], chosen[1:]
		}
	}
	return err
}

// Pipeline implements [command.Transactor].
// It takes the first steps that can share a commit, or a trip to another server.
func (r *Runner) Pipeline(call *command.Call, steps iter.Seq[command.Step]) (taken []command.Step, err error) {
	taken, err = r.pipeline(call, steps)
	if errors.Is(err, errSeveralServers) || errors.As(err, new(elsewhere)) {
		return r.pipeline(call, steps) // The routes are known now.
	}
	return taken, err
}

func (r *Runner) pipeline(call *command.Call, offered iter.Seq[command.Step]) (steps []command.Step, err error) {
	var server Server
	for step := range offered {
		next := r.route(call, step)
		isLong := len(step.Words) > quickWords && next == nil
		goesApart := len(steps) > 0 && (next != server || step.Command.Scope != steps[0].Command.Scope)
		if isLong || goesApart {
			break
		}
		steps, server = append(steps, step), next
	}
	ctx, err := call.Block()
	if len(steps) < 2 || err != nil {
		return nil, err
	}
	if server != nil {
		if err := server.Forward(call, steps, false); err != nil { // One by one, each would wait as long to fail.
			command.FailAll(steps, err)
		}
		return steps, nil
	}
	g := r.newGroup(call, steps, pipelined)
	g.taken = len(steps)
	err = g.execute(ctx, r.engineOf(steps[0].Command))
	if command.CodeOf(err) == command.TryAgain {
		command.FailAll(steps[:g.taken], err)
		err = nil
	}
	return steps[:g.taken], err
}

// execute gives the steps that it has taken their outcomes, or fails as a whole.
func (g *group) execute(ctx context.Context, e engine.Engine) error {
	mode := engine.ReadOnly
	if slices.ContainsFunc(g.steps, writesRecords) {
		mode = engine.ReadWrite
	}
	err := execute(ctx, e, mode, g.run)
	g.tx.waiter.hold(func() {
		if err == nil {
			g.client.tx = nil // The engine's Tx is somebody else's by now.
			g.runLaterSteps()
		}
	})
	if g.early != nil {
		g.early.release()
		if err != nil {
			return command.Uncertain.Errorf(
				"the transaction's filter commands ran, but its other changes are not confirmed: %v", err)
		}
	}
	for i := 0; i < g.taken && err == nil; i++ {
		g.steps[i].Reply = g.client.replies.Buffer[g.spans[i].start:g.spans[i].end]
	}
	return err
}

// writesRecords leaves out the commands on filters, which seldom do.
func writesRecords(step command.Step) bool {
	return step.Command.Flags.Has(command.Writes) && !step.Command.Flags.Has(command.AtOwner)
}

var errRanEarly = errors.New("another server changed the same keys")

func (g *group) run(inner *engine.Tx) error {
	tx := &g.tx
	if g.early != nil {
		return errRanEarly
	}
	tx.begin(inner)
	g.client.replies.Truncate(0)
	if len(g.steps) > quickSteps && inner.Mode() == engine.ReadWrite {
		return inner.Exclusive()
	}
	if slices.ContainsFunc(g.watches, func(w command.Watch) bool { return !w.(*watch).holdsIn(tx) }) {
		tx.Fail(command.ErrChanged) // The steps still run, so that a prefetch names their keys.
	}
	if tx.sharing == pipelined {
		g.runWhileInOrder()
		return tx.finish()
	}
	mustWorkEarly := g.runAll()
	if mustWorkEarly {
		_ = tx.Exclusive()
	}
	if err := tx.finish(); err != nil || !mustWorkEarly || tx.Failed() {
		return err
	}
	return g.workEarly()
}

// runAll runs a MULTI's steps, and reports whether their later work must be done before the commit.
func (g *group) runAll() (mustWorkEarly bool) {
	tx, began := &g.tx, time.Now()
	for tx.step = 0; tx.step < len(g.steps) && (!tx.Failed() || tx.IsPrefetch()); tx.step++ {
		mustWorkEarly = g.runNextStep() || mustWorkEarly
		if tx.Mode() == engine.ReadWrite && (mustWorkEarly || time.Since(began) > quickTime) {
			_ = tx.Exclusive()
		}
	}
	g.taken = len(g.steps)
	return mustWorkEarly
}

// runWhileInOrder stops before the first step that cannot share the commit.
func (g *group) runWhileInOrder() {
	tx, began := &g.tx, time.Now()
	for tx.step = 0; tx.step < len(g.steps); tx.step++ {
		step := g.steps[tx.step]
		isFull := !tx.HasRoom(len(step.Command.Keys(step.Words))+roomForStep) ||
			tx.Mode() == engine.ReadWrite && time.Since(began) > quickTime
		if tx.step > 0 && (isFull || tx.Failed() && !tx.IsPrefetch()) {
			break
		}
		point := tx.savepoint()
		if g.runNextStep() || tx.wantsAlone {
			tx.rollback(point)
			break
		}
	}
	g.taken = tx.step
}

// runNextStep runs a step, and reports whether it wrote while earlier steps still have work left for later.
// A write that makes an object for the step's own later work does not count.
func (g *group) runNextStep() (overtakes bool) {
	tx := &g.tx
	point := tx.savepoint()
	g.runStep(tx.step, g.steps[tx.step].Command.Run)
	return point.later > 0 && len(tx.later) == point.later && tx.WroteSince(point.inner)
}

func (g *group) runStep(i int, handler func(*command.Call) error) {
	g.spans[i].start = g.client.replies.Len()
	g.steps[i].Err = g.inner.RunWith(handler, g.steps[i].Command, g.steps[i].Words)
	g.spans[i].end = g.client.replies.Len()
}

func (g *group) runLaterSteps() {
	for _, later := range g.tx.later {
		if later.hasReplied {
			_ = later.run(&g.inner)
		} else {
			g.runStep(later.step, later.run)
		}
	}
}

// workEarly runs the later steps within the transaction, once nothing but the commit itself can fail.
func (g *group) workEarly() error {
	tx := &g.tx
	if err := tx.CheckSize(); err != nil {
		return err
	}
	g.early, tx.waiter = tx.waiter, nil
	g.early.enqueue()
	g.early.await()
	g.runLaterSteps()
	for _, lock := range g.early.locks {
		tx.SyncFirst(lock.Log)
	}
	return nil
}
