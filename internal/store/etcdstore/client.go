package etcdstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/nextid-project/nextid/internal/store"
)

const (
	// Timeout bounds a call, with all its attempts.
	Timeout = 3 * time.Second
	// firstAttempt is how long a member has before the next is tried. Each attempt doubles it.
	firstAttempt = 500 * time.Millisecond
	retryPause   = 25 * time.Millisecond
)

// refusals are the errors that etcd gives before it has proposed a request.
var refusals = []error{
	rpctypes.ErrNoLeader, rpctypes.ErrTooManyRequests, rpctypes.ErrTooManyOps, rpctypes.ErrRequestTooLarge,
	rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthFailed,
	rpctypes.ErrLeaseNotFound,
}

// finalErrors are those that another member would give too.
var finalErrors = []error{
	rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty, rpctypes.ErrAuthFailed, rpctypes.ErrLeaseNotFound, rpctypes.ErrCompacted,
}

// Options say how to reach etcd.
type Options struct {
	Endpoints []string
	// Prefix starts every key.
	Prefix             string
	TLS                *tls.Config
	Username, Password string
}

// A Client talks to one member of etcd for as long as that answers, and then to
// the next. etcd's own client takes them in turn, so one that is frozen or cut
// off would leave a share of all commits in doubt.
type Client struct {
	options Options
	members []member
	turn    atomic.Pointer[turn]

	failures atomic.Uint64
	highest  atomic.Int64 // the highest revision seen
	wentBack atomic.Bool
}

// A turn is the time during which one member is used.
type turn struct {
	member int
	ended  chan struct{}
}

type member struct {
	mu   sync.Mutex
	conn *Conn
}

// A Conn is a connection to one member. Its keys are under the prefix.
type Conn struct {
	clientv3.KV
	clientv3.Lease
	client *clientv3.Client
}

// NewClient connects when it is first used.
func NewClient(options Options) *Client {
	c := &Client{options: options, members: make([]member, len(options.Endpoints))}
	c.turn.Store(&turn{rand.N(len(c.members)), make(chan struct{})})
	return c
}

// Close ends the connections. No call may be running.
func (c *Client) Close() error {
	for i := range c.members {
		if conn := c.members[i].conn; conn != nil {
			_ = conn.client.Close() // It reports only that it was cancelled.
		}
	}
	return nil
}

// Failures counts the attempts that have failed.
func (c *Client) Failures() uint64 { return c.failures.Load() }

// Retry makes a call that is safe to make twice. Its error is a [store.ErrUnavailable].
func (c *Client) Retry(ctx context.Context, call func(context.Context, *Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var cause error
	for patience := firstAttempt; ctx.Err() == nil; {
		err := c.attempt(ctx, patience, call)
		switch {
		case err == nil:
			return nil
		case isAny(err, finalErrors):
			return unavailable(err)
		case errors.Is(err, context.DeadlineExceeded):
			patience *= 2
		default:
			cause = err
			time.Sleep(retryPause)
		}
	}
	if cause == nil {
		cause = ctx.Err()
	}
	return unavailable(cause)
}

// Read runs a transaction that changes nothing.
func (c *Client) Read(ctx context.Context, conditions []clientv3.Cmp, reads ...clientv3.Op) (response *clientv3.TxnResponse, err error) {
	seen := c.highest.Load()
	err = c.Retry(ctx, func(ctx context.Context, conn *Conn) (err error) {
		response, err = conn.Txn(ctx).If(conditions...).Then(reads...).Commit()
		return err
	})
	if err != nil {
		return nil, err
	}
	if response.Header.Revision < seen {
		c.wentBack.Store(true)
	}
	c.noteRevision(response.Header.Revision)
	return response, nil
}

// Write sends a transaction once. Its error is a [store.ErrUnavailable] or a [store.ErrUncertain].
func (c *Client) Write(ctx context.Context, conditions []clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op) (*clientv3.TxnResponse, error) {
	var response *clientv3.TxnResponse
	sent := false
	send := func(ctx context.Context, conn *Conn) (err error) {
		if err := conn.awaitReady(ctx); err != nil {
			return err
		}
		sent = true
		response, err = conn.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err := c.attempt(ctx, Timeout, send)
	for others := len(c.members) - 1; others > 0 && err != nil && !sent && ctx.Err() == nil; others-- {
		err = c.attempt(ctx, Timeout, send)
	}
	switch {
	case err == nil:
		c.noteRevision(response.Header.Revision)
		return response, nil
	case !sent || isAny(err, refusals):
		return nil, unavailable(err)
	}
	return nil, fmt.Errorf("%w: %w", store.ErrUncertain, described(err))
}

// Watch calls changed with each key under a prefix that is put or deleted from
// about now on. It returns when the member in use changes, or fails.
func (c *Client) Watch(ctx context.Context, prefix string, changed func(*clientv3.Event)) {
	turn := c.turn.Load()
	conn, err := c.connect(turn.member)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	go func() {
		select {
		case <-turn.ended:
			cancel()
		case <-ctx.Done():
		}
	}()
	watcher := namespace.NewWatcher(clientv3.NewWatcher(conn.client), c.options.Prefix)
	defer watcher.Close()
	for response := range watcher.Watch(ctx, prefix, clientv3.WithPrefix()) {
		for _, event := range response.Events {
			changed(event)
		}
	}
}

// WentBack reports whether etcd has answered from a revision below one that it had shown before.
func (c *Client) WentBack() bool { return c.wentBack.Load() }

// ForgetRevisions accepts etcd as it now is.
func (c *Client) ForgetRevisions() {
	c.highest.Store(0)
	c.wentBack.Store(false)
}

func (c *Client) noteRevision(revision int64) {
	for {
		if seen := c.highest.Load(); seen >= revision || c.highest.CompareAndSwap(seen, revision) {
			return
		}
	}
}

func (c *Client) attempt(ctx context.Context, patience time.Duration, call func(context.Context, *Conn) error) error {
	current := c.turn.Load()
	conn, err := c.connect(current.member)
	if err == nil {
		ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), patience)
		defer cancel()
		err = call(ctx, conn)
	}
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	c.failures.Add(1)
	if c.turn.CompareAndSwap(current, &turn{(current.member + 1) % len(c.members), make(chan struct{})}) {
		close(current.ended)
	}
	return err
}

// connect waits only if there is a password, which is checked at once.
func (c *Client) connect(index int) (*Conn, error) {
	m := &c.members[index]
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil {
		return m.conn, nil
	}
	config := clientv3.Config{
		Endpoints: c.options.Endpoints[index : index+1], TLS: c.options.TLS,
		Username: c.options.Username, Password: c.options.Password,
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: Timeout,
		Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: Timeout,
			}),
		},
	}
	if config.Username != "" {
		config.DialTimeout = 2 * time.Second
	}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	// Without the client's own call options, a call fails at once if there is no connection, and says why.
	kv := clientv3.NewKVFromKVClient(pb.NewKVClient(client.ActiveConnection()), nil)
	m.conn = &Conn{KV: namespace.NewKV(kv, c.options.Prefix), Lease: client.Lease, client: client}
	return m.conn, nil
}

// awaitReady fails if nothing could be sent, so that its caller knows that nothing was.
func (c *Conn) awaitReady(ctx context.Context) error {
	link := c.client.ActiveConnection()
	for state := link.GetState(); state != connectivity.Ready; state = link.GetState() {
		link.Connect()
		if state == connectivity.TransientFailure || !link.WaitForStateChange(ctx, state) {
			return fmt.Errorf("there is no connection to %s", c.client.Endpoints()[0])
		}
	}
	return nil
}

func isAny(err error, targets []error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func unavailable(cause error) error {
	return fmt.Errorf("%w: %w", store.ErrUnavailable, described(cause))
}

func described(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("etcd does not answer")
	}
	if rpc, ok := status.FromError(err); ok {
		return fmt.Errorf("etcd: %s", rpc.Message())
	}
	return err
}
