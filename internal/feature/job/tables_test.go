package job

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
)

func TestTables(t *testing.T) {
	world := collectiontest.Postgres(t, Collection, tablesAt)
	js := start(t, world)
	c := world.Client(js.Family())
	first, second := c.Do("JOB.ADD q p").Text, c.Do("JOB.ADD q p").Text

	t.Run("a locked job holds up no other", func(t *testing.T) {
		other, err := pgx.Connect(t.Context(), world.URL)
		testkit.Must(t, err)
		defer other.Close(t.Context())
		_, err = other.Exec(t.Context(), "BEGIN; SELECT FROM nextid.jobs WHERE id = "+first+" FOR UPDATE")
		testkit.Must(t, err)
		deleted := make(chan testkit.Value)
		go func() { deleted <- world.Client(js.Family()).Do("JOB.DEL " + first) }()

		claim := c.Do("JOB.CLAIM q 100000")
		testkit.Equal(t, claim.Field("id").Text, second)
		testkit.Equal(t, c.Do("JOB.DONE "+second+" "+claim.Field("token").Text).Text, "OK")
		if reply := <-deleted; !strings.HasPrefix(reply.Text, "TRYAGAIN") {
			t.Errorf("the locked job's deletion gave %v", reply)
		}
	})

	t.Run("tidying keeps the counts", func(t *testing.T) {
		const spread = `INSERT INTO nextid.job_counts SELECT queue, 'dead', -n, CASE n WHEN 1 THEN first ELSE 1 END
			FROM generate_series(1, 20) n, (VALUES ('q', 1), ('gone', -19)) v (queue, first);`
		rows, err := testpg.Query(world.URL, spread+tablesAt(nil).Tidy+"; SELECT queue, jobs FROM nextid.job_counts WHERE state = 'dead'")
		testkit.Must(t, err)
		testkit.Equal(t, rows, "q|20")
		testkit.Equal(t, c.Do("JOB.STATS q").Field("waiting").Text, "1")
	})
}
