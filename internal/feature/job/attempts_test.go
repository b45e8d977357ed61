package job

import (
	"fmt"
	"testing"

	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestOnlyTheAttemptsThatAreKeptAreCharged(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		js := start(t, world)
		c := world.Client(js.Family())
		id := c.Do("JOB.ADD q p ATTEMPTS 1").Text
		bytesAfter := func(attempts int) int64 {
			for range attempts {
				token := c.Do("JOB.CLAIM q 1000").Field("token").Text
				testkit.Equal(t, c.Do(fmt.Sprintf("JOB.FAIL %s %s refused", id, token)).String(), "+OK")
				testkit.Equal(t, c.Do("JOB.RETRY "+id).String(), "+OK")
			}
			return js.records.Usage().Bytes
		}
		full := bytesAfter(mostAttempts)
		testkit.Equal(t, bytesAfter(3), full)
		c.Do("JOB.DEL " + id)
		testkit.Equal(t, js.records.Usage().Bytes, 0)
	})
}
