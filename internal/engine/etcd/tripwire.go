package etcd

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

// mostTripwires is for one server. Each stream costs etcd goroutines and buffers, and by default it accepts any number.
const mostTripwires = 4096

var errTooManyTripwires = command.TryAgain.Errorf(
	"this server's clients already watch %d absent keys, which is the most", mostTripwires)

// A tripwire is a watch on a stream of its own. etcd reports progress only for a whole stream, once all its watches
// have had their events, so on a shared one new watches could put that off for ever. A broken stream is not resumed.
type tripwire struct {
	remote *remote
	key    string
	stream pb.Watch_WatchClient
	// intact ends with the first event, or with the stream.
	intact context.Context
	trip   context.CancelFunc

	quietThrough atomic.Int64 // a revision up to which etcd has said that there is no event
	progressed   syncx.Signal
}

// SetTripwire implements [engine.LateWatcher].
func (e *Engine) SetTripwire(ctx context.Context, key string) (engine.Tripwire, error) {
	select {
	case e.tripwires <- struct{}{}:
	default:
		return nil, errTooManyTripwires
	}
	t := &tripwire{remote: e.remote, key: key, progressed: syncx.NewSignal()}
	if err := e.client.Retry(ctx, t.begin); err != nil {
		<-e.tripwires
		return nil, err
	}
	go t.listen()
	return t, nil
}

// begin opens a stream that outlives the call, and keeps its login.
func (t *tripwire) begin(ctx context.Context, conn *Conn) error {
	t.intact, t.trip = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, t.trip)()
	err := t.createWatch(conn)
	if err != nil {
		t.trip()
	}
	return clientv3.ContextError(ctx, err)
}

func (t *tripwire) createWatch(conn *Conn) (err error) {
	t.stream, err = pb.NewWatchClient(conn.client.ActiveConnection()).Watch(t.intact)
	if err != nil {
		return err
	}
	create := &pb.WatchCreateRequest{Key: []byte(t.remote.client.options.Prefix + t.key)}
	t.send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
	created, err := t.stream.Recv()
	if err != nil {
		return err
	}
	if created.Canceled || !created.Created {
		return fmt.Errorf("etcd refuses to watch the key: %s", created.CancelReason)
	}
	t.quietThrough.Store(created.Header.Revision)
	return nil
}

func (t *tripwire) send(request *pb.WatchRequest) {
	_ = t.stream.Send(request) // If the stream is broken, Recv says why.
}

func (t *tripwire) listen() {
	defer func() { <-t.remote.tripwires }()
	defer t.trip()
	for {
		response, err := t.stream.Recv()
		if err != nil || response.Canceled || len(response.Events) > 0 {
			return
		}
		t.quietThrough.Store(response.Header.Revision)
		t.progressed.Send()
	}
}

// IsTripped implements [engine.Tripwire]. It waits for the stream to catch up with etcd's latest revision.
func (t *tripwire) IsTripped(ctx context.Context) (bool, error) {
	latest, err := t.remote.get(ctx, []string{t.key}, 0)
	if err != nil {
		return true, err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, t.trip)()
	progress := &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}
	for t.intact.Err() == nil && t.quietThrough.Load() < latest.revision {
		t.send(&pb.WatchRequest{RequestUnion: progress})
		select {
		case <-t.progressed:
		case <-t.intact.Done():
		case <-time.After(retryPause): // etcd ignores the request while the watch is behind.
		}
	}
	return t.intact.Err() != nil, nil
}

// Close implements [engine.Tripwire].
func (t *tripwire) Close() { t.trip() }
