//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hibiken/asynq"

	"github.com/nextid-project/nextid/test/harness"
)

const (
	jobWorkers = 50
	jobPayload = `{"to":"ann@example.com","template":"welcome","order":924317099378085924}`
)

// A jobSystem adds jobs, and has workers that complete each at once.
type jobSystem interface {
	producer() (add func() error, closer func() error, err error)
	// work calls done after each job, until stop.
	work(done func()) (stop func() error, err error)
}

type nextidJobs struct{ target }

func (n nextidJobs) producer() (func() error, func() error, error) {
	c, err := n.dial()
	return func() error { return c.try("JOB.ADD", "q", jobPayload) }, c.close, err
}

func (n nextidJobs) work(done func()) (func() error, error) {
	return n.startWorkers("q", func(string) {}, done)
}

// startWorkers tells of each payload as it arrives, and of each completion.
func (t target) startWorkers(queue string, claimed func(payload string), done func()) (stop func() error, err error) {
	var conns []conn
	var running sync.WaitGroup
	for range jobWorkers {
		c, err := t.dial()
		if err != nil {
			return nil, err
		}
		conns = append(conns, c)
		running.Go(func() { // An error ends a worker, and shows as a run that never finishes.
			for {
				job, err := c.do("JOB.CLAIM", queue, "30000", "WAIT", "600000")
				if err != nil {
					return
				}
				claimed(job.Field("payload").Text)
				if c.try("JOB.DONE", job.Field("id").Text, job.Field("token").Text) == nil {
					done()
				}
			}
		})
	}
	return func() (err error) {
		for _, c := range conns {
			err = errors.Join(err, c.Close())
		}
		running.Wait()
		return err
	}, nil
}

type asynqJobs struct{ redis asynq.RedisClientOpt }

func (a asynqJobs) producer() (func() error, func() error, error) {
	client := asynq.NewClient(a.redis)
	return func() error {
		_, err := client.Enqueue(asynq.NewTask("job", []byte(jobPayload)), asynq.Retention(24*time.Hour))
		return err
	}, client.Close, nil
}

// work counts a job before asynq has stored its completion, and polls far more often than by default. Both favour it.
func (a asynqJobs) work(done func()) (func() error, error) {
	server := asynq.NewServer(a.redis, asynq.Config{
		Concurrency: jobWorkers, LogLevel: asynq.ErrorLevel, TaskCheckInterval: time.Millisecond,
	})
	handler := asynq.HandlerFunc(func(context.Context, *asynq.Task) error {
		done()
		return nil
	})
	return func() error { server.Shutdown(); return nil }, server.Start(handler)
}

// jobsPerSecond times 50 producers and 50 workers, from the first add to the last completion.
func (b *bench) jobsPerSecond(system jobSystem, count int) trial {
	each := max(1, int(float64(count)*b.scale)/jobWorkers)
	return func() (float64, error) {
		completions := make(chan struct{}, each*jobWorkers)
		stop, err := system.work(func() { completions <- struct{}{} })
		if err != nil {
			return 0, err
		}
		began, errs := time.Now(), make([]error, jobWorkers)
		var producers sync.WaitGroup
		for i := range errs {
			producers.Go(func() {
				add, closer, err := system.producer()
				errs[i] = err
				if err != nil {
					return
				}
				for n := 0; n < each && errs[i] == nil; n++ {
					errs[i] = add()
				}
				errs[i] = errors.Join(errs[i], closer())
			})
		}
		producers.Wait()
		err = errors.Join(errs...)
		if err == nil {
			_, err = receive(b.ctx, completions, cap(completions))
		}
		rate := float64(cap(completions)) / time.Since(began).Seconds()
		return rate, errors.Join(err, stop())
	}
}

func receive[T any](ctx context.Context, from <-chan T, count int) (all []T, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for range count {
		select {
		case item := <-from:
			all = append(all, item)
		case <-ctx.Done():
			return nil, fmt.Errorf("%d of %d jobs came: %w", len(all), count, ctx.Err())
		}
	}
	return all, nil
}

// reportLateness times jobs from when they are due, or with no delay from when JOB.ADD is sent, until
// a waiting worker has them.
func (b *bench) reportLateness(title string, start lazy, hasTarget bool) error {
	if !b.wants(title) {
		return nil
	}
	count := b.scaled(1000)
	server, c, err := start.dial()
	if err != nil {
		return err
	}
	defer c.Close()
	lateness := make(chan float64, count)
	stop, err := server.startWorkers("q", func(payload string) {
		due, _ := strconv.ParseInt(payload, 10, 64)
		lateness <- float64(time.Now().UnixMicro()-due) / 1000
	}, func() {})
	if err != nil {
		return err
	}
	for _, kind := range []string{"AT", "no delay"} {
		due := time.Now().UnixMilli() + int64(5*count)
		for i := 0; i < count && err == nil; i++ {
			gap := 3 + rand.Int64N(8)
			if kind == "AT" {
				due += gap
				err = c.try("JOB.ADD", "q", strconv.FormatInt(1000*due, 10), "AT", strconv.FormatInt(due, 10))
			} else {
				time.Sleep(time.Duration(gap) * time.Millisecond)
				err = c.try("JOB.ADD", "q", strconv.FormatInt(time.Now().UnixMicro(), 10))
			}
		}
		all, receiveErr := receive(b.ctx, lateness, count)
		if err = errors.Join(err, receiveErr); err != nil {
			break
		}
		slices.Sort(all)
		verdict := "none"
		if hasTarget {
			verdict = met(all[0] >= 0 && median(all) <= 2 && all[count*99/100] <= 10)
		}
		b.under("| ms | least | median | p99 | target |\n|---|--:|--:|--:|---|")
		fmt.Printf("| %s, %s | %.2f | %.2f | %.2f | %s |\n",
			title, kind, all[0], median(all), all[count*99/100], verdict)
	}
	return errors.Join(err, stop())
}

func (b *bench) nextidRate(server target) trial {
	return func() (float64, error) {
		s, err := b.measure(load{fiftyClients.options, 100_000}, contender{target: server, command: "NEXTID"})
		return s.rate, err
	}
}

func jobSuite(b *bench) error {
	single, member := b.nextid(), b.member(b.etcd())
	crowded := b.nextid().prepared(func(server target) error {
		return server.fill(b.scaled(1_000_000), func(i int) []string {
			return []string{"JOB.ADD", "q", jobPayload, "DELAY", strconv.Itoa(86_400_000 + i*7919%86_400_000)}
		}, func(string) {})
	})
	jobs := func(server lazy, count int) trial {
		return server.trial(func(server target) trial { return b.jobsPerSecond(nextidJobs{server}, count) })
	}
	peers := b.onPeers(b.durableRedis(), func(peer target) trial {
		redis := asynq.RedisClientOpt{Addr: harness.Loopback(peer.port), PoolSize: 2 * jobWorkers}
		return b.jobsPerSecond(asynqJobs{redis}, 4000)
	})
	return errors.Join(
		b.compareRates("Jobs beside asynq", 1, jobs(single, 10_000), peers...),
		b.compareRates("Jobs on etcd, beside asynq", 0, jobs(member, 3000), peers[0]),
		b.compareRates("Jobs over a million delayed ones, beside none", 0, jobs(crowded, 10_000), jobs(single, 10_000)),
		b.compareRates("Jobs over a million: NEXTID, beside none", 0,
			crowded.trial(b.nextidRate), single.trial(b.nextidRate)),
		b.reportLateness("Lateness", single, true),
		b.reportLateness("Lateness with Jobs over a million", crowded, true),
		b.reportLateness("Lateness on etcd", member, false))
}
