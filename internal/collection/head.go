package collection

import (
	"encoding/json"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
)

// The head is the record that every change rewrites.
//
// Earlier releases also write "midway" in it, to ask for the turn between the commits of one change. It
// is safe to ignore and to drop: each of those commits compares the head, and is given up if that has changed.
type head struct {
	// Time is the last change's. The collection's time is the clock's plus Shift.
	Time  clock.Time `json:"time_ms"`
	Shift clock.Time `json:"shift_ms,omitempty"`
	Usage
	// Origin is the data folder that the collection came from, and Moving is set until all of it has.
	Origin string `json:"origin,omitempty"`
	Moving bool   `json:"moving,omitempty"`
	// Database names the one that has the records, if any does. IsPending is set until that is known to agree.
	Database  string `json:"database,omitempty"`
	IsPending bool   `json:"pending,omitempty"`
}

func (h *head) layout(c *Coder) {
	c.Begin('{')
	c.Int("time_ms", (*int64)(&h.Time))
	c.IntUnlessZero("shift_ms", (*int64)(&h.Shift))
	c.Int("items", &h.Items)
	c.Int("bytes", &h.Bytes)
	c.Text("origin", &h.Origin)
	c.Flag("moving", &h.Moving)
	c.Text("database", &h.Database)
	c.Flag("pending", &h.IsPending)
	c.End('}')
}

func (h head) encode() []byte {
	c := Encoder(80)
	h.layout(&c)
	if c.Matched() {
		return c.Bytes()
	}
	return engine.Encode(h)
}

func decodeHead(entry engine.Entry) (h head, err error) {
	c := Decoder(entry.Value)
	h.layout(&c)
	if c.Matched() {
		return h, nil
	}
	return engine.Decode[head](entry)
}

// IsInDatabase reports whether an entry is the head of a collection whose records are in a database.
func IsInDatabase(entry engine.Entry) bool {
	name, _, _ := strings.Cut(entry.Key, "/")
	var h head
	return entry.Key == engine.HeadKey(name) && json.Unmarshal(entry.Value, &h) == nil && h.Database != ""
}
