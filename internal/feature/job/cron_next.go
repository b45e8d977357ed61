package job

import (
	"cmp"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
)

const (
	defaultTicks = 10
	mostTicks    = 1000
)

var (
	fromArg  = &command.Arg{Name: "unix-ms", Token: "FROM", Kind: command.UnixMs, Max: clock.LastUnixMs}
	ticksArg = &command.Arg{Name: "n", Token: "COUNT", Kind: command.Integer, Min: 1, Max: mostTicks}
)

func (tx *jobTx) nextTicks(call *command.Call) error {
	fromMs := cmp.Or(call.Int(fromArg), tx.nowMs())
	// The ticks of a rare day take a search through centuries.
	if _, err := call.Block(); err != nil {
		return err
	}
	if err := tx.Lengthy(); err != nil {
		return err
	}
	zone, zoneErr := zoneIn(call)
	expression, exprErr := tx.jobs.expressionIn(call)
	if err := cmp.Or(zoneErr, exprErr); err != nil {
		return err
	}
	table, err := expression.Table(zone, fromMs)
	if err != nil {
		return err
	}
	start, count := call.Reply.Len(), 0
	call.Reply.Array(0)
	for wanted := int(call.IntOr(ticksArg, defaultTicks)); count < wanted; count++ {
		fromMs = table.After(fromMs)
		if fromMs > clock.LastUnixMs {
			break
		}
		call.Reply.Int(fromMs)
	}
	call.Reply.Recount(start, count)
	return nil
}

// expressionIn reads a request's expression in the dialect that it names. Failing that it uses the server's
// dialect, or else the one that fits.
func (js *Jobs) expressionIn(call *command.Call) (timetable.Expression, error) {
	text := timetable.Tidy(call.Text(exprArg))
	dialect := cmp.Or(timetable.Dialect(call.Choice(dialectArg)), js.CronDialect)
	if dialect == timetable.Native {
		return timetable.Infer(text)
	}
	return timetable.Expression{Text: text, Dialect: dialect}, nil
}
