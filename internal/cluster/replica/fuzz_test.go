package replica

import (
	"bytes"
	"testing"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
)

func FuzzEntries(f *testing.F) {
	f.Add(appendEntry(appendEntry(nil, listEntry, 7, encodeListing(catalog.Listing{Name: "f"})), syncEntry, 0, nil))
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, _ = Decode[Header](stream)
		e, rest, err := cutEntry(stream)
		if err != nil {
			return
		}
		_, _ = decodeListing(e)
		again, left, err := cutEntry(append(appendEntry(nil, e.kind, e.id, e.data), rest...))
		isSame := again.kind == e.kind && again.id == e.id && bytes.Equal(again.data, e.data)
		if err != nil || !isSame || !bytes.Equal(left, rest) {
			t.Errorf("%+v is read back as %+v: %v", e, again, err)
		}
	})
}
