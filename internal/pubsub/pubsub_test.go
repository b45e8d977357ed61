package pubsub

import (
	"slices"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestRepeatedPatternCountsOnce(t *testing.T) {
	testkit.Must(t, NewBroker().Subscribe(nil, Pattern, slices.Repeat([]string{"*"}, maxPatterns+1)))
}
