package filterowner

import (
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestFilterOnNoRunningServerIsCounted(t *testing.T) {
	inCluster(t, func(t *testing.T, a, _ *node) {
		other := a.start()
		testkit.Equal(t, other.owner.countUnavailable(), 0)
		a.loseLease()
		other.review()
		testkit.Equal(t, other.owner.countUnavailable(), 1)
		a.enrol()
		testkit.Equal(t, other.owner.countUnavailable(), 0)
	})
}
