package link

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	dayMs    = 24 * 60 * 60 * 1000
	daysKept = 90
)

// A tally is some visits to one link. It holds nothing about a visitor.
type tally struct {
	Count  int64 `json:"visits"`
	LastMs int64 `json:"last_ms"`
	// Days has the visits of each day in UTC, back from that of LastMs.
	Days []int64 `json:"days,omitempty"`
}

func (t tally) lastDay() int64 { return t.LastMs / dayMs }

func visitAt(ms int64) tally { return tally{1, ms, []int64{1}} }

// count adds one visit in place, so nothing may share the tally's days. Unlike plus, it seldom allocates.
func (t *tally) count(ms int64) {
	if len(t.Days) == 0 || ms/dayMs != t.lastDay() {
		*t = t.plus(visitAt(ms))
		return
	}
	t.Count, t.LastMs = t.Count+1, max(t.LastMs, ms)
	t.Days[0]++
}

func (t tally) plus(more tally) tally {
	sum := tally{Count: t.Count + more.Count, LastMs: max(t.LastMs, more.LastMs)}
	for _, part := range []tally{t, more} {
		for back, visits := range part.Days {
			sum.addOn(part.lastDay()-int64(back), visits)
		}
	}
	return sum
}

// addOn drops a day that is too long before the last.
func (t *tally) addOn(day, visits int64) {
	back := t.lastDay() - day
	if back >= daysKept || visits == 0 {
		return
	}
	t.Days = append(t.Days, make([]int64, max(0, int(back)+1-len(t.Days)))...)
	t.Days[back] += visits
}

// describeDays gives those of the last daysKept that have had visits, oldest first.
func (t tally) describeDays(reply *command.Reply, nowMs int64) {
	var days []int
	for back, visits := range slices.Backward(t.Days) {
		if visits > 0 && t.lastDay()-int64(back) > nowMs/dayMs-daysKept {
			days = append(days, back)
		}
	}
	reply.Map(len(days))
	for _, back := range days {
		reply.IntField(time.UnixMilli(t.LastMs).UTC().AddDate(0, 0, -back).Format(time.DateOnly), t.Days[back])
	}
}

// readDays takes words such as 2027-01-31=5. No day may be after that of the last visit.
func (t *tally) readDays(text string) error {
	for word := range strings.FieldsSeq(text) {
		date, digits, _ := strings.Cut(word, "=")
		day, dateErr := time.Parse(time.DateOnly, date)
		visits, err := strconv.ParseUint(digits, 10, 46)
		if dateErr != nil || err != nil || day.UnixMilli() > t.LastMs {
			return command.Errorf("DAYS takes words such as 2027-01-31=5, for days up to that of LASTVISIT, "+
				"and '%s' is not one", command.Excerpt([]byte(word)))
		}
		t.addOn(day.UnixMilli()/dayMs, int64(visits))
	}
	return nil
}
