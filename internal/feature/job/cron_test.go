package job

import (
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
	"github.com/nextid-project/nextid/internal/testkit"
)

// The test's client splits a request at each space, so ~ stands for one within an argument.
func withSpaces(family command.Family) command.Family {
	for i, spec := range family.Specs {
		family.Specs[i].Run = func(call *command.Call) error {
			expr := call.Bytes(exprArg)
			copy(expr, strings.ReplaceAll(string(expr), "~", " "))
			return spec.Run(call)
		}
	}
	return family
}

func TestScheduleFromBeforeDialectsKeepsItsMeaning(t *testing.T) {
	for _, test := range []struct {
		expr, after string
		byDefault   timetable.Dialect
	}{
		{"0 12 * * ? *", "Fri 00:12", timetable.Native},
		{"0 0 9 ? * 1", "Mon 09:00", timetable.Native},
		{"0 0 9 ? * 1", "Mon 09:00", timetable.Quartz},
		{"0 9 * * 1", "Mon 09:00", timetable.AWS},
	} {
		world := collectiontest.Local(t, Collection)
		js := start(t, world, func(o *Options) { o.CronDialect = test.byDefault })
		record := `{"expr":"` + test.expr + `","tz":"UTC","queue":"q","payload_bytes":1,` +
			`"misfire":"ONCE","overlap":"SKIP",` +
			`"attempts":3,"backoff_ms":5000,"origin_ms":1,"next_ms":99999999999999}`
		testkit.Must(t, js.records.Update(t.Context(), func(tx *collection.Tx) error {
			tx.Put(schedulePrefix+"s", []byte(record))
			return nil
		}))
		c := world.Client(withSpaces(js.CronFamily()))
		reply := c.Do("CRON.SET s " + strings.ReplaceAll(test.expr, " ", "~") + " q p")
		entry, err := engine.Get(t.Context(), world.Engine, schedulePrefix+"s")
		testkit.Must(t, err)
		if reply.String() != "+OK" || string(entry.Value) != record {
			t.Errorf("%+v: got %v, and the record %s", test, reply, entry.Value)
		}
		s, err := engine.Decode[schedule](entry)
		testkit.Must(t, err)
		table, err := s.table()
		testkit.Must(t, err)
		tick := table.After(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
		if got := time.UnixMilli(tick).UTC().Format("Mon 15:04"); got != test.after {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
