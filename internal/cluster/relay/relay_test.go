package relay

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/testkit"
)

// An inbox notes the channels of its messages, and "cut".
type inbox struct {
	mu    sync.Mutex
	heard []string
}

func (in *inbox) Deliver(_ pubsub.Kind, _ string, m pubsub.Message) { in.note(string(m.Channel)) }
func (in *inbox) CutOff(string)                                     { in.note("cut") }

func (in *inbox) note(text string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.heard = append(in.heard, text)
}

func (in *inbox) String() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return strings.Join(in.heard, " ")
}

func newRelay(t testing.TB) (*Relay, *inbox) {
	broker, in := pubsub.NewBroker(), new(inbox)
	testkit.Must(t, broker.Subscribe(in, pubsub.Pattern, []string{"*"}))
	return New(broker, testkit.Quiet), in
}

func numbered(n, size int) pubsub.Message {
	return pubsub.Message{Channel: []byte(strconv.Itoa(n)), Payload: make([]byte, size)}
}

func (r *Relay) direct(_ context.Context, stream string, offset int64, messages []byte) error {
	return r.Receive(stream, offset, messages)
}

func TestLostAndLateRequestsChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, _ := newRelay(t)
		to, in := newRelay(t)
		faults, sizes := rand.New(rand.NewPCG(1, 2)), rand.New(rand.NewPCG(3, 4))
		go from.meet("", func(_ context.Context, stream string, offset int64, messages []byte) error {
			deliver := func() { _ = to.Receive(stream, offset, messages) }
			switch faults.IntN(4) {
			case 0:
				return to.Receive(stream, offset, messages)
			case 1:
				deliver()
			case 2:
				time.AfterFunc(time.Duration(faults.IntN(1000))*time.Millisecond, deliver)
			}
			return errors.New("no answer")
		})(t.Context())

		var want []string
		for n := range 1000 {
			from.Send(numbered(n, 1<<sizes.IntN(19)/4))
			want = append(want, strconv.Itoa(n))
			time.Sleep(time.Duration(sizes.IntN(100)) * time.Millisecond)
		}
		time.Sleep(time.Minute)
		testkit.Equal(t, in.String(), strings.Join(want, " "))
		from.mu.Lock()
		defer from.mu.Unlock()
		testkit.Equal(t, from.backlog.memory <= chunkSize, true)
	})
}

func TestServerThatFallsTooFarBehindCutsItsSubscribersOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, _ := newRelay(t)
		slow, slowInbox := newRelay(t)
		quick, quickInbox := newRelay(t)
		thaw := make(chan struct{})
		go from.meet("", quick.direct)(t.Context())
		go from.meet("", func(ctx context.Context, stream string, offset int64, messages []byte) error {
			<-thaw
			return slow.direct(ctx, stream, offset, messages)
		})(t.Context())
		for n := range 6 {
			from.Send(numbered(n, maxBacklog/4))
			synctest.Wait()
		}
		close(thaw)
		from.Flush(t.Context())
		testkit.Equal(t, quickInbox.String(), "0 1 2 3 4 5")
		testkit.Equal(t, slowInbox.String(), "cut 3 4 5")
	})
}

func TestServerThatWasOutOfTheClusterLearnsWhetherItMissedAny(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, _ := newRelay(t)
		to, in := newRelay(t)
		sendWhileUp := func(n int) {
			ctx, leave := context.WithCancel(t.Context())
			go from.meet("", to.direct)(ctx)
			from.Send(numbered(n, 0))
			from.Flush(ctx)
			leave()
			synctest.Wait()
		}
		from.Send(numbered(0, 0))
		sendWhileUp(1)
		sendWhileUp(2)
		from.Send(numbered(3, 0))
		go from.meet("", to.direct)(t.Context())
		synctest.Wait()
		testkit.Equal(t, in.String(), "1 2 cut")
		from.Send(numbered(4, 0))
		from.Flush(t.Context())
		testkit.Equal(t, in.String(), "1 2 cut 4")
	})
}

// A lineCount is a log that only counts.
type lineCount struct{ atomic.Int64 }

func (c *lineCount) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func TestOnlyAFailureThatLastsIsLogged(t *testing.T) {
	for outage, want := range map[time.Duration]int64{quietFailure / 2: 0, 10 * quietFailure: 1} {
		synctest.Test(t, func(t *testing.T) {
			var warnings lineCount
			from, began := New(pubsub.NewBroker(), slog.New(slog.NewTextHandler(&warnings, nil))), time.Now()
			go from.meet("", func(context.Context, string, int64, []byte) error {
				if time.Since(began) < outage {
					return errors.New("it is still starting")
				}
				return nil
			})(t.Context())
			time.Sleep(2 * outage)
			testkit.Equal(t, warnings.Load(), want)
		})
	}
}

func TestOldStreamsAreForgottenButHideNoGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, in := newRelay(t)
		for n := range mostStreams + 1 {
			testkit.Must(t, r.Receive(strconv.Itoa(n), 0, nil))
			time.Sleep(time.Second)
		}
		testkit.Equal(t, len(r.received), mostStreams)
		testkit.Equal(t, r.received["0"], nil)
		testkit.Equal(t, in.String(), "")
		testkit.Must(t, r.Receive("0", 100, nil))
		testkit.Equal(t, in.String(), "cut")
	})
}

func FuzzFirstMessage(f *testing.F) {
	f.Add(appendMessage(nil, numbered(7, 3)))
	f.Add(slices.Repeat([]byte{0, 0xff}, headerSize))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := firstMessage(data); err == nil && !bytes.Equal(appendMessage(nil, m), data[:sizeOf(m)]) {
			t.Fatalf("%q was read as %v", data, m)
		}
	})
}
