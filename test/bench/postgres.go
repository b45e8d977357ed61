//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/nextid-project/nextid/internal/testkit/testpg"
	"github.com/nextid-project/nextid/test/harness"
)

// postgresSuite has one PostgreSQL for nextid and its peers, with synchronous_commit on, and each in a
// database of its own.
func postgresSuite(b *bench) error {
	var server *testpg.Server
	start := sync.OnceValue(func() (err error) {
		server, err = testpg.New("shared_buffers=2GB", "max_wal_size=8GB")
		return err
	})
	defer func() {
		if server != nil {
			server.Close()
		}
	}()
	database := func(name string) func() (string, error) {
		return sync.OnceValues(func() (string, error) {
			if err := start(); err != nil {
				return "", err
			}
			return server.URL(name), testpg.Exec(server.URL("postgres"), "CREATE DATABASE "+name)
		})
	}
	site, peers, crowdedURL := harness.Loopback(harness.FreePort()), database("peers"), database("crowded")
	empty := onDatabase(database("empty"), func(flag string) lazy { return b.nextid(flag, "--link-addr", site) })
	member := onDatabase(database("shared"), func(flag string) lazy { return b.member(b.etcd(), flag) })
	crowded := onDatabase(crowdedURL, func(flag string) lazy { return b.nextid(flag) }).
		prepared(func(server target) error { return b.crowd(server, crowdedURL) })

	jobs := func(server lazy) trial {
		return server.trial(func(server target) trial { return b.jobsPerSecond(nextidJobs{server}, 20_000) })
	}
	links := func(server lazy) trial { return server.trial(b.linkRate) }
	return errors.Join(
		b.compareRates("PostgreSQL: jobs, beside River", 1, jobs(empty), b.riverRate(peers)),
		b.compareRates("PostgreSQL: jobs in a cluster, beside River", 1, jobs(member), b.riverRate(peers)),
		b.compareRates("PostgreSQL: LINK.ADD at -c 50, beside pgbench's insert", 1, links(empty), b.pgbenchRate(peers)),
		b.reportLateness("PostgreSQL: lateness", empty, false),
		b.reportLateness("PostgreSQL: lateness in a cluster", member, false),
		b.compareRedirects("PostgreSQL: hot redirects, beside nginx", empty, site),
		b.compareRates("PostgreSQL when crowded: jobs, beside empty", 0.8, jobs(crowded), jobs(empty)),
		b.compareRates("PostgreSQL when crowded: LINK.ADD, beside empty", 0.8, links(crowded), links(empty)))
}

func onDatabase(url func() (string, error), server func(flag string) lazy) lazy {
	return sync.OnceValues(func() (target, error) {
		url, err := url()
		if err != nil {
			return target{}, err
		}
		return server("--postgres=" + url)()
	})
}

// crowd adds ten million links and a million delayed jobs, and prints what they take.
func (b *bench) crowd(server target, url func() (string, error)) error {
	links, jobs := b.scaled(10_000_000), b.scaled(1_000_000)
	var errs [4]error
	var fillers sync.WaitGroup
	for part := range errs {
		fillers.Go(func() {
			link := func(i int) []string { return []string{"LINK.ADD", fmt.Sprintf("%s%d-%d", longURL, part, i)} }
			job := func(i int) []string {
				return []string{"JOB.ADD", "q", jobPayload, "DELAY", strconv.Itoa(86_400_000 + i*7919%86_400_000)}
			}
			ignore := func(string) {}
			linksErr := server.fill(links/len(errs), link, ignore)
			errs[part] = errors.Join(linksErr, server.fill(jobs/len(errs), job, ignore))
		})
	}
	fillers.Wait()
	database, _ := url()
	sizes, err := testpg.Query(database, fmt.Sprintf(`CHECKPOINT;
		SELECT pg_table_size('nextid.links') / %d, pg_indexes_size('nextid.links') / %[1]d,
		pg_table_size('nextid.jobs') / %d, pg_indexes_size('nextid.jobs') / %[2]d`, links, jobs))
	_, peak, memoryErr := server.Memory()
	b.under("| links | jobs | bytes a link | and in indexes | bytes a job | and in indexes | nextid's peak MB |\n" +
		"|--:|--:|--:|--:|--:|--:|--:|")
	fmt.Printf("| %s | %s | %s | %d |\n", thousands(float64(links)), thousands(float64(jobs)), sizes, peak/1e6)
	return errors.Join(append(errs[:], err, memoryErr)...)
}

func (b *bench) linkRate(server target) trial {
	return func() (float64, error) {
		command := randomItems + "LINK.ADD " + longURL + "__rand_int__"
		s, err := b.measure(load{fiftyClients.options, 60_000}, contender{target: server, command: command})
		return s.rate, err
	}
}

var pgbenchTPS = regexp.MustCompile(`tps = (\S+)`)

// pgbenchRate inserts into a table with one index, whose keys rise, by a prepared statement. All three favour it.
func (b *bench) pgbenchRate(database func() (string, error)) trial {
	return func() (float64, error) {
		url, err := database()
		if err != nil {
			return 0, err
		}
		script := filepath.Join(b.dir, "insert.sql")
		const create = "CREATE TABLE IF NOT EXISTS urls (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, url text)"
		err = errors.Join(
			testpg.Exec(url, create),
			os.WriteFile(script, []byte("INSERT INTO urls (url) VALUES ('"+longURL+"000000000000');\n"), 0o600))
		if err != nil {
			return 0, err
		}
		seconds := strconv.Itoa(max(1, int(3*b.scale)))
		args := []string{"-n", "-M", "prepared", "-c", "50", "-T", seconds, "-f", script, url}
		output, err := exec.CommandContext(b.ctx, testpg.Find("pgbench"), args...).CombinedOutput()
		found := pgbenchTPS.FindSubmatch(output)
		if err != nil || found == nil {
			return 0, errors.Join(err, fmt.Errorf("pgbench printed %q", output))
		}
		return strconv.ParseFloat(string(found[1]), 64)
	}
}

type riverJobs struct {
	ctx  context.Context
	pool *pgxpool.Pool
}

type riverArgs struct {
	Payload json.RawMessage `json:"payload"`
}

func (riverArgs) Kind() string { return "job" }

func (b *bench) riverRate(database func() (string, error)) trial {
	return func() (float64, error) {
		url, err := database()
		if err != nil {
			return 0, err
		}
		pool, err := pgxpool.New(b.ctx, url+"&pool_max_conns="+strconv.Itoa(jobWorkers+10))
		if err != nil {
			return 0, err
		}
		defer pool.Close()
		quiet := &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)}
		migrator, err := rivermigrate.New(riverpgxv5.New(pool), quiet)
		if err == nil {
			_, err = migrator.Migrate(b.ctx, rivermigrate.DirectionUp, nil)
		}
		if err != nil {
			return 0, err
		}
		return b.jobsPerSecond(riverJobs{b.ctx, pool}, 20_000)()
	}
}

func (r riverJobs) producer() (func() error, func() error, error) {
	client, err := river.NewClient(riverpgxv5.New(r.pool), &river.Config{})
	return func() error {
		_, err := client.Insert(r.ctx, riverArgs{json.RawMessage(jobPayload)}, nil)
		return err
	}, func() error { return nil }, err
}

// work counts a job before River has stored its completion, and fetches as often as River allows. Both favour it.
func (r riverJobs) work(done func()) (func() error, error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[riverArgs]) error {
		done()
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(r.pool), &river.Config{
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: jobWorkers}}, Workers: workers,
		FetchCooldown: time.Millisecond, FetchPollInterval: time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	return func() error { return client.Stop(r.ctx) }, client.Start(r.ctx)
}
