package id

import (
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestFormatIsSuggested(t *testing.T) {
	testkit.Equal(t, suggestFormat("0Fz3kQ9xYb2"), "; try FORMAT BASE62")
	testkit.Equal(t, suggestFormat("00c0ffee12345678"), "; try FORMAT HEX")
	testkit.Equal(t, suggestFormat("-1"), "")
}
