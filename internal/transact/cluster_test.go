package transact

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

// many repeats a request, with a number in place of %d.
func many(format string, count int) string {
	var requests strings.Builder
	for i := range count {
		fmt.Fprintf(&requests, format+";", i)
	}
	return requests.String()
}

// beforeNextCommit is a log that has something happen between a transaction's run and its commit.
func beforeNextCommit(event func()) engine.Syncer {
	once := sync.OnceFunc(event)
	return &enginetest.Log{Sync: func() error {
		once()
		return nil
	}}
}

func TestOnEtcd(t *testing.T) {
	server := testetcd.Start(t)
	open := func(t *testing.T) *fixture {
		e := etcd.Open(etcd.Options{Endpoints: []string{server.Address}, Prefix: t.Name() + "/"}, etcd.EngineOptions{})
		t.Cleanup(func() { testkit.Must(t, e.Close()) })
		return newFixture(t, e)
	}
	for name, test := range map[string]func(f, other *fixture){
		"a MULTI runs in order": func(f, _ *fixture) {
			f.expect(f.multi("SET z 1; KEYS *; FAIL DEL z; GET z; COUNT a 1; NOTE x"), "OK [z] ERR 1 OK x")
			testkit.Equal(f.t, f.counted.Load(), 2)
		},
		"another server's write breaks a WATCH": func(f, other *fixture) {
			w := f.watch("a")
			other.do("SET a 1")
			f.expect(f.multi("SET b 1", w), "changed")
			f.expect(f.multi("SET b 2; GET b", f.watch("a")), "OK 2")
		},
		"so does a key that comes and goes": func(f, other *fixture) {
			for range 20 {
				disturbed, undisturbed := f.watch("a"), f.watch("z")
				other.do("SET a 1; DEL a")
				f.expect(f.multi("SET b 1", disturbed), "changed")
				f.expect(f.multi("SET b 2", undisturbed), "OK")
			}
		},
		"strings must be one commit": func(f, _ *fixture) {
			f.expect(f.multi(many("SET k%d 1", 129)), "EXECABORT")
			f.expect(f.multi("NOTE x; OTHER x;"+many("SET k%d 1", 129)), "EXECABORT")
			testkit.Equal(f.t, len(f.store.All(engine.Everything))+len(f.object), 0)
		},
		"other commands need not be": func(f, _ *fixture) {
			f.expect(f.multi("SET a 1;"+many("OTHER %d", 129)+"GET a"), strings.Repeat("OK ", 130)+"1")
			testkit.Equal(f.t, len(f.store.All(engine.Everything)), 130)
		},
		"a pipeline stops where the commit is full": func(f, _ *fixture) {
			taken := strings.Count(f.together(many("SET k%d 1", 200)), "OK")
			if stored := len(f.store.All(engine.Everything)); taken < 100 || taken != stored {
				f.t.Errorf("%d commands were answered, and %d keys stored", taken, stored)
			}
		},
		"early work is not done twice": func(f, other *fixture) {
			f.lock.Log = beforeNextCommit(func() { other.do("SET a theirs") })
			f.expect(f.multi("NOTE x; SET a mine"), "UNCERTAIN")
			f.expect(f.do("NOTE y; GET a"), "xy theirs")
			testkit.Equal(f.t, f.isOpen(), true)
		},
	} {
		t.Run(name, func(t *testing.T) { test(open(t), open(t)) })
	}
}
