package sheet

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// The reader's buffer blurs the limit by a few KiB, in the row's favour.
func TestLongestRow(t *testing.T) {
	for size, want := range map[int]error{longestRow: nil, longestRow + 16<<10: errLongRow} {
		file, err := Open(strings.NewReader("title\n" + strings.Repeat("x", size-1) + "\n"))
		if err != nil {
			t.Fatal(err)
		}
		if rows := slices.Collect(file.Rows(',')); !errors.Is(rows[1].Err, want) {
			t.Errorf("a row of %d bytes gave %v", size, rows[1].Err)
		}
	}
}
