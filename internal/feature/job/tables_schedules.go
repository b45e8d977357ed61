package job

import (
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
)

func readSchedules(r table.Reader, query table.Statement, prefix string, found func(key string, value []byte)) {
	var name string
	var value []byte
	r.Query(query, table.Row(&name, &value), func() { found(prefix+name, value) })
}

func getSchedules(r table.Reader, names []string) {
	query := table.SQL(`SELECT name, details FROM nextid.schedules WHERE name = ANY ($1) ORDER BY name`+r.Lock(), names)
	readSchedules(r, query, schedulePrefix, r.Found)
}

func getSchedulePayloads(r table.Reader, names []string) {
	query := table.SQL(`SELECT name, payload FROM nextid.schedules WHERE name = ANY ($1)`, names)
	readSchedules(r, query, cronPrefix, r.Found)
}

func scanSchedules(r table.Scanner, span engine.Range, limit int) {
	within := table.Within("name", span, schedulePrefix)
	query := table.SQL(`SELECT name, details FROM nextid.schedules WHERE `+within.SQL+` ORDER BY name LIMIT $3`,
		append(within.Args, limit)...)
	readSchedules(r, query, schedulePrefix, r.Next)
}

func writeSchedules(w table.Writer, changes []table.Change) error {
	for _, c := range changes {
		s, err := engine.Decode[schedule](c.New)
		if err != nil {
			return err
		}
		if s.NextMs == timetable.Never || s.IsPaused {
			s.NextMs = 0
		}
		row := table.Row(c.Name, s.Queue, s.expression().Text, s.Zone, table.Time(s.NextMs),
			string(c.New.Value), w.Written(cronPrefix+c.Name))
		switch {
		case c.New.Deleted:
			w.Exec(table.SQL(`DELETE FROM nextid.schedules WHERE name = $1`, c.Name))
		case c.Old.Exists():
			w.Exec(table.SQL(`UPDATE nextid.schedules
				SET queue = $2, expr = $3, tz = $4, next_at = $5, details = $6, payload = coalesce($7, payload)
				WHERE name = $1`, row...))
		default:
			w.Exec(table.SQL(`INSERT INTO nextid.schedules VALUES ($1, $2, $3, $4, $5, $6, $7)`, row...))
		}
		w.Hint(schedulePrefix + c.Name)
	}
	return nil
}
