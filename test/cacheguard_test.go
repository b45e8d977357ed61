package test

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/testkit"
)

var errNoSuchUser = errors.New("no such user")

// docs/bloom.md shows from here

// rebuild makes the guard, or replaces it while writers go on. They add each new user before its row is committed.
func rebuild(ctx context.Context, rdb *redis.Client, allUsers func() []any) error {
	reserve := []any{"BF.RESERVE", "users:next", 0.001, 1_000_000}
	if exists, err := rdb.Exists(ctx, "users").Result(); err != nil {
		return err
	} else if exists == 1 {
		reserve = append(reserve, "MIRROR", "users")
	}
	if err := rdb.Do(ctx, reserve...).Err(); err != nil {
		return err
	}
	// allUsers first waits for the database's open transactions, whose adds came before the mirror.
	if err := rdb.BFMAdd(ctx, "users:next", allUsers()...).Err(); err != nil {
		return errors.Join(err, rdb.Del(ctx, "users:next").Err())
	}
	return rdb.Rename(ctx, "users:next", "users").Err()
}

func getUser(ctx context.Context, rdb *redis.Client, id string, query func(id string) (string, error)) (string, error) {
	// Only a sure "no" turns a request away. After an error, go on to the database.
	if maybe, err := rdb.BFExists(ctx, "users", id).Result(); err == nil && !maybe {
		return "", errNoSuchUser
	}
	if user, err := rdb.Get(ctx, "user:"+id).Result(); !errors.Is(err, redis.Nil) {
		return user, err
	}
	token, err := rdb.Do(ctx, "LOCK.ACQUIRE", "rebuild:"+id, rand.Text(), 1500, "WAIT", 2000).Int64()
	if err != nil {
		return "", err // redis.Nil if the wait ran out
	}
	defer rdb.Do(ctx, "LOCK.RELEASE", "rebuild:"+id, token)
	// Whoever had the lock before has usually done the work.
	user, err := rdb.Get(ctx, "user:"+id).Result()
	if errors.Is(err, redis.Nil) {
		user, err = query(id)
		if err == nil {
			err = rdb.Set(ctx, "user:"+id, user, time.Hour).Err()
		}
	}
	return user, err
}

// to here

func TestCacheGuard(t *testing.T) {
	rdb, ctx := redis.NewClient(&redis.Options{Addr: startNode(t).address()}), t.Context()
	defer rdb.Close()
	testkit.Must(t, rebuild(ctx, rdb, func() []any { return []any{"stranger0", "bob"} }))
	testkit.Must(t, rebuild(ctx, rdb, func() []any {
		testkit.Must(t, rdb.BFAdd(ctx, "users", "ann").Err()) // Her row comes too late to be read.
		return []any{"bob"}
	}))
	var queries atomic.Int64
	query := func(id string) (string, error) {
		queries.Add(1)
		time.Sleep(30 * time.Millisecond)
		return "the row of " + id, ctx.Err()
	}

	for _, id := range items("stranger", 1000) {
		if _, err := getUser(ctx, rdb, id, query); !errors.Is(err, errNoSuchUser) {
			t.Fatalf("%s: %v", id, err)
		}
	}
	var crowd sync.WaitGroup
	for range 20 {
		crowd.Go(func() {
			if user, err := getUser(ctx, rdb, "ann", query); user != "the row of ann" {
				t.Errorf("got %q, %v", user, err)
			}
		})
	}
	crowd.Wait()
	if queries.Load() != 1 {
		t.Errorf("the database had %d queries", queries.Load())
	}
}
