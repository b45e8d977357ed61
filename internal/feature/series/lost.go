package series

import (
	"context"
	"math"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// lossKey has the record of the loss. It is outside the prefix, since it belongs to no series.
const lossKey = "restores/series"

var lossRange = engine.Prefix(lossKey)

// A loss is what the restores so far may have forgotten of a series that the data lacks altogether.
type loss struct {
	Skip  uint64    `json:"skip"`
	Until time.Time `json:"until"`
}

func (r Raise) noteLoss(ctx context.Context, e engine.Engine) error {
	return e.Update(ctx, func(tx *engine.Tx) error {
		l := engine.Read[loss](tx, lossKey)
		l.Skip += min(r.Skip, math.MaxUint64-l.Skip)
		tx.Put(lossKey, engine.Encode(l.with(loss{Until: r.Until})))
		return nil
	})
}

// with is a loss that covers both.
func (l loss) with(other loss) loss {
	if other.Until.After(l.Until) {
		l.Until = other.Until
	}
	l.Skip = max(l.Skip, other.Skip)
	return l
}

func carryLoss(tx *engine.Tx, record engine.Entry) error {
	carried, err := engine.Decode[loss](record)
	tx.Put(lossKey, engine.Encode(engine.Read[loss](tx, lossKey).with(carried)))
	return err
}

// allowForLoss is the definition to store for a series that is being made. It may be one that a restore has lost,
// which an application makes again by itself when it starts.
func (all *Series) allowForLoss(call *command.Call, tx *engine.Tx, s *series) (definition, error) {
	l, now := engine.Read[loss](tx, lossKey), all.Wall()
	if l.Until.IsZero() || call.Has(lostArg) && call.Int(lostArg) == 0 {
		return s.definition, nil
	}
	if through := s.lastPeriodUntil(l.Until); s.periodAt(now) > through {
		d := s.definition
		d.Oldest = s.template.unit.after(through, 1) // Not even a clock that steps back brings those dates again.
		return d, nil
	}
	if s.cipher != nil { // No skip helps, since the order of its numbers was lost with its secret.
		return definition{}, errMayBeLost("if it is new, or its template's text is, send this with LOST 0")
	}
	if call.Has(lostArg) {
		l.Skip = uint64(call.Int(lostArg))
	}
	raised, err := compile(Raise{Skip: l.Skip, Until: l.Until}.raise("", s))
	if err != nil {
		return definition{}, err
	}
	state, err := raised.decodeCount(engine.Entry{}, raised.periodAt(now))
	if err == nil && state.Left() == 0 {
		err = errMayBeLost("the skip would use its field up, " +
			"so send this with LOST and the most that it can have given")
	}
	return raised.definition, err
}

func errMayBeLost(advice string) error {
	return command.Errorf("the data has been restored, and may have lost this series after it gave numbers: %s", advice)
}
