package collection

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/engine"
	_ "github.com/nextid-project/nextid/internal/testkit" // fixes the seed
)

func TestHeadIsCodedAsEncodingJSONWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := rapid.Make[head]().Draw(t, "head")
		if rapid.Bool().Draw(t, "is plain") {
			h.Origin = rapid.StringMatching(`[ -~]{0,3}`).Draw(t, "origin")
		}
		value := h.encode()
		got, err := decodeHead(engine.Entry{Value: value, Revision: 1})
		if !bytes.Equal(value, engine.Encode(h)) || got != h || err != nil {
			t.Fatalf("%+v is written as %s, and read as %+v, %v", h, value, got, err)
		}
	})
}

func TestOtherHeadsAreLeftToEncodingJSON(t *testing.T) {
	want := head{Time: 7, Usage: Usage{1, 2}}
	for value, isSound := range map[string]bool{
		`{"time_ms":7,"items":1,"bytes":2,"midway":true}`: true,
		`{"bytes":2, "items":1, "time_ms":7}`:             true,
		`{"time_ms":7,"items":1,"bytes":2`:                false,
		`{"time_ms":7,"items":x,"bytes":2}`:               false,
		`{"time_ms":7,"items":1,"bytes":2}}`:              false,
		``:                                                false,
	} {
		got, err := decodeHead(engine.Entry{Value: []byte(value), Revision: 1})
		if isSound != (err == nil) || isSound && got != want {
			t.Errorf("%s: got %+v, %v", value, got, err)
		}
	}
}
