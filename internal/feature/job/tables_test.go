package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
)

func TestTables(t *testing.T) {
	world := collectiontest.Postgres(t, Collection, tablesAt)
	js := start(t, world)
	c := world.Client(js.Family(), js.CronFamily())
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

	t.Run("a graph's jobs are one commit", func(t *testing.T) {
		c.Do("CRON.SET etl @yearly extract p THEN load store p etl")
		c.Multi("CRON.RUN etl", "JOB.ADD store p")
		rows, err := testpg.Query(world.URL,
			"SELECT count(*), count(DISTINCT xmin::text) FROM nextid.jobs WHERE queue <> 'q'")
		testkit.Must(t, err)
		testkit.Equal(t, rows, "3|1")
	})

	t.Run("a batch's spare token is not given below a job's last", func(t *testing.T) {
		var last, token int64
		testkit.Must(t, js.records.Update(t.Context(), func(inner *collection.Tx) error {
			spare := inner.Scan(engine.Prefix(tokensPrefix), 2)
			if len(spare) == 2 {
				last = lastNumber(spare[1].Key)
				token = js.Index.nextToken(&jobTx{Tx: inner, jobs: js}, &job{Attempts: []attempt{{Token: last}}})
			}
			return nil
		}))
		if token <= last {
			t.Errorf("token %d followed %d", token, last)
		}
	})

	t.Run("a long MULTI is one commit", func(t *testing.T) {
		const count = 100
		var adds, ends []string
		for i := range count {
			adds = append(adds, fmt.Sprint("JOB.ADD many p UNIQUE ", i))
		}
		commits := func() string {
			rows, err := testpg.Query(world.URL,
				"SELECT count(*), count(DISTINCT xmin::text), min(state) FROM nextid.jobs WHERE queue = 'many'")
			testkit.Must(t, err)
			return rows
		}
		c.Multi(adds...)
		testkit.Equal(t, commits(), "100|1|waiting")
		claims := c.Multi(slices.Repeat([]string{"JOB.CLAIM many 100000"}, count)...)
		testkit.Equal(t, commits(), "100|1|running")
		for _, claim := range claims {
			ends = append(ends, "JOB.DONE "+claim.Field("id").Text+" "+claim.Field("token").Text)
		}
		c.Multi(ends...)
		testkit.Equal(t, commits(), "100|1|done")
	})

	t.Run("two long listings share a view", func(t *testing.T) {
		c.Multi(slices.Repeat([]string{"JOB.ADD long p"}, largestListCount+2)...)
		from, err := parseCursor(c.Do("JOB.LIST long waiting 0 COUNT 2").Items[0].Text)
		testkit.Must(t, err)
		var lengths [2]int
		testkit.Must(t, js.records.View(t.Context(), func(inner *collection.Tx) error {
			for i, p := range []place{{}, from} {
				lengths[i] = len(js.Index.list(&jobTx{Tx: inner, jobs: js}, "long", waiting, p, largestListCount+1))
			}
			return nil
		}))
		testkit.Equal(t, lengths, [2]int{largestListCount + 1, largestListCount})
	})

	t.Run("tidying keeps the counts", func(t *testing.T) {
		const spread = `INSERT INTO nextid.job_counts SELECT queue, 'dead', -n, CASE n WHEN 1 THEN first ELSE 1 END
			FROM generate_series(1, 20) n, (VALUES ('q', 1), ('gone', -19)) v (queue, first);`
		const counts = "; SELECT queue, jobs FROM nextid.job_counts WHERE state = 'dead'"
		rows, err := testpg.Query(world.URL, spread+tablesAt(nil).Tidy+counts)
		testkit.Must(t, err)
		testkit.Equal(t, rows, "q|20")
		testkit.Equal(t, c.Do("JOB.STATS q").Field("waiting").Text, "1")
	})
}
