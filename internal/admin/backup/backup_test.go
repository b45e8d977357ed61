package backup

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/admin/chunked"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestEveryCutAndEveryFlipIsFound(t *testing.T) {
	var file bytes.Buffer
	testkit.Must(t, Copy{
		Records: func(visit func(engine.Entry, error) bool) {
			visit(engine.Entry{Key: "key", Value: []byte("value")}, nil)
		},
		Filters: func(w io.Writer) error { _, err := w.Write([]byte("bits")); return err },
	}.Write(&file))
	whole := file.Bytes()
	description, err := Verify(bytes.NewReader(whole))
	if err != nil || !strings.HasPrefix(description, "1 record and 4 bytes") {
		t.Fatalf("got %q, %v", description, err)
	}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		for _, wrong := range [][]byte{whole[:i], flipped, append(bytes.Clone(whole), 0)} {
			if _, err := Verify(bytes.NewReader(wrong)); err == nil {
				t.Errorf("a cut or a flip at byte %d passed", i)
			}
		}
	}
}

// The chunks are sound, which gets them past the checksum.
func FuzzVerify(f *testing.F) {
	f.Add([]byte(`H{"nextid_format":1}`), []byte("R\x01k\x02vv"), []byte("Fbits"), []byte("E"))
	f.Fuzz(func(t *testing.T, a, b, c, d []byte) {
		var file bytes.Buffer
		w, hasEnd := chunked.NewWriter(&file, format), false
		for _, chunk := range [][]byte{a, b, c, d} {
			testkit.Must(t, w.Put(chunk))
			hasEnd = hasEnd || bytes.HasPrefix(chunk, []byte{endChunk})
		}
		if _, err := Verify(&file); err == nil && !hasEnd {
			t.Error("a backup with no end passed")
		}
	})
}
