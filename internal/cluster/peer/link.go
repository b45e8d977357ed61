package peer

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

// rereadPause is the wait after the contact records could not be read.
const rereadPause = 200 * time.Millisecond

// ErrUnknownCommand is the answer of a server that runs an older release.
var ErrUnknownCommand = errors.New("the server does not know the command")

var errNoLease = errors.New("the other server has no lease in etcd")

// A Link is a connection of its own to one process.
type Link struct {
	Address string
	client  *redis.Client
}

// Ask sends a request once. Its reply must be a string.
func (l *Link) Ask(ctx context.Context, words ...[]byte) (string, error) {
	reply, err := l.client.Do(ctx, arguments(words)...).Text()
	if redis.HasErrorPrefix(err, "unknown command") {
		return "", ErrUnknownCommand
	}
	if refusal, isReply := errors.AsType[redis.Error](err); isReply {
		code, text, _ := strings.Cut(refusal.Error(), " ")
		return "", command.Code(code).Errorf("%s", text)
	}
	return reply, err
}

// An Asker is a Link, or a test's stand-in for one.
type Asker interface {
	Ask(ctx context.Context, words ...[]byte) (string, error)
}

// Connect gives a Link that lasts as long as the context. The zero Contact stands for a server that has no lease, and
// every request to it fails.
func (p *Pool) Connect(ctx context.Context, to Contact) Asker {
	if to.Address == "" && to.ClusterAddress == "" { // go-redis would take that for localhost:6379.
		return nobody{}
	}
	return p.newLink(ctx, to)
}

// nobody is the Asker for a server that has no lease.
type nobody struct{}

func (nobody) Ask(context.Context, ...[]byte) (string, error) { return "", errNoLease }

func (p *Pool) newLink(ctx context.Context, to Contact) *Link {
	link := &Link{Address: to.Address, client: to.connect(2, p.dialer)}
	context.AfterFunc(ctx, func() { _ = link.client.Close() }) // That also ends a request that is under way.
	return link
}

// A Meeting is told of a process, and must not wait. It returns the work to do for as long as that process is up.
type Meeting func(*Link) (work func(context.Context))

// Follow meets each server but that of one folder: before it returns, those that are up, and later those that come up.
// While etcd cannot be read, the servers are taken to be as they were.
func (p *Pool) Follow(ctx context.Context, self uuid.UUID, meet Meeting) (stop func(), err error) {
	f := &follower{pool: p, self: self, meet: meet, running: map[string]context.CancelFunc{}}
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	contacts, err := f.read(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	f.update(background, contacts)
	changed := syncx.NewSignal()
	stopWatching := p.engine.Watch(engine.Prefix(Prefix), func(string) { changed.Send() })
	f.workers.Go(func() { f.keepUp(background, changed) })
	return func() {
		stopWatching()
		cancel()
		f.workers.Wait()
	}, nil
}

// A follower knows each process by its password.
type follower struct {
	pool    *Pool
	self    uuid.UUID
	meet    Meeting
	running map[string]context.CancelFunc
	workers sync.WaitGroup
}

func (f *follower) keepUp(ctx context.Context, changed syncx.Signal) {
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		contacts, err := f.read(ctx)
		if err == nil {
			f.update(ctx, contacts)
		} else if syncx.Sleep(ctx, rereadPause) {
			changed.Send()
		}
	}
}

func (f *follower) read(ctx context.Context) (map[string]Contact, error) {
	contacts := map[string]Contact{}
	err := engine.Visit(ctx, f.pool.engine, engine.Prefix(Prefix), func(entry engine.Entry) error {
		contact, err := engine.Decode[Contact](entry)
		if strings.TrimPrefix(entry.Key, Prefix) != f.self.String() {
			contacts[contact.Password] = contact
		}
		return err
	})
	return contacts, err
}

func (f *follower) update(ctx context.Context, contacts map[string]Contact) {
	for process, end := range f.running {
		if _, isUp := contacts[process]; !isUp {
			end()
			delete(f.running, process)
		}
	}
	for process, contact := range contacts {
		if f.running[process] == nil {
			f.running[process] = f.start(ctx, contact)
		}
	}
}

func (f *follower) start(ctx context.Context, contact Contact) context.CancelFunc {
	ctx, end := context.WithCancel(ctx)
	work := f.meet(f.pool.newLink(ctx, contact))
	f.workers.Go(func() { work(ctx) })
	return end
}
