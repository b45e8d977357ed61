package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// Timeout bounds a call, with all its attempts.
	Timeout = 3 * time.Second
	// firstAttempt is how long a member has before the next is tried. Each attempt doubles it.
	firstAttempt = 500 * time.Millisecond
	retryPause   = 25 * time.Millisecond
	// absentKey is never put.
	absentKey = "cluster/absent"
)

var (
	denials = []error{rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty, rpctypes.ErrAuthFailed}
	// refusals are the errors that etcd gives for a request that it has not applied.
	refusals = slices.Concat(denials, staleLogins, []error{
		rpctypes.ErrNoLeader, rpctypes.ErrTooManyRequests, rpctypes.ErrTooManyOps,
		rpctypes.ErrRequestTooLarge, rpctypes.ErrLeaseNotFound,
	})
	// finalErrors are those that another member would give too.
	finalErrors = slices.Concat(denials, []error{rpctypes.ErrLeaseNotFound, rpctypes.ErrCompacted})
)

// Options say how to reach etcd.
type Options struct {
	Endpoints []string
	// Prefix starts every key.
	Prefix             string
	TLS                *tls.Config
	Username, Password string
	// Members, if set, gives the endpoints as they now are, the best first. It never gives none.
	Members func() []string
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, endpoint string) (net.Conn, error)
}

// A Client talks to one member of etcd for as long as that answers, and then to
// the next. etcd's own client takes them in turn, so one that is frozen or cut
// off would leave the outcome of a share of all commits unknown.
type Client struct {
	options Options
	turn    atomic.Pointer[turn]

	mu    sync.Mutex
	conns map[string]*Conn // by endpoint

	failures atomic.Uint64
	highest  atomic.Int64 // the highest revision seen
	wentBack atomic.Bool
}

// A turn is the time during which one member is used.
type turn struct {
	member string
	ctx    context.Context
	end    context.CancelFunc
}

func newTurn(member string) *turn {
	ctx, end := context.WithCancel(context.Background())
	return &turn{member, ctx, end}
}

// NewClient returns a Client that connects when it is first used.
func NewClient(options Options) *Client {
	c := &Client{options: options, conns: map[string]*Conn{}}
	if options.Members == nil {
		first := rand.N(len(options.Endpoints))
		members := slices.Concat(options.Endpoints[first:], options.Endpoints[:first])
		c.options.Members = func() []string { return members }
	}
	c.turn.Store(newTurn(c.options.Members()[0]))
	return c
}

// Close ends the connections. No call may be running.
func (c *Client) Close() error {
	for _, conn := range c.conns {
		_ = conn.client.Close() // It reports only that it was cancelled.
	}
	return nil
}

// Failures counts the attempts that have failed.
func (c *Client) Failures() uint64 { return c.failures.Load() }

// Retry makes a call that is safe to make twice. Its error is an [engine.ErrUnavailable].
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
		case isTimeout(err):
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

// Read runs a transaction that changes nothing. It confirms an answer that is older than an earlier one.
func (c *Client) Read(
	ctx context.Context, conditions []clientv3.Cmp, reads ...clientv3.Op,
) (*clientv3.TxnResponse, error) {
	seen := c.highest.Load()
	response, err := c.read(ctx, conditions, reads, nil)
	if err == nil && response.Header.Revision < seen && !c.WentBack() {
		return c.ReadConfirmed(ctx, conditions, reads...)
	}
	return response, err
}

// ReadConfirmed is a Read that cannot be stale, as one can in some versions of etcd. It goes through
// etcd's log like any write, but deletes only a key that is never there, so it takes no space.
func (c *Client) ReadConfirmed(
	ctx context.Context, conditions []clientv3.Cmp, reads ...clientv3.Op,
) (*clientv3.TxnResponse, error) {
	seen := c.highest.Load()
	response, err := c.read(ctx, conditions, reads, []clientv3.Op{clientv3.OpDelete(absentKey)})
	if err == nil && response.Header.Revision < seen {
		c.wentBack.Store(true)
	}
	return response, err
}

func (c *Client) read(
	ctx context.Context, conditions []clientv3.Cmp, then, otherwise []clientv3.Op,
) (response *clientv3.TxnResponse, err error) {
	err = c.Retry(ctx, func(ctx context.Context, conn *Conn) (err error) {
		response, err = conn.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
		return err
	})
	if err != nil {
		return nil, err
	}
	syncx.Raise(&c.highest, response.Header.Revision)
	return response, nil
}

// Write sends a transaction once. Its error is an [engine.ErrUnavailable] or an [engine.ErrUncertain].
func (c *Client) Write(
	ctx context.Context, conditions []clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op,
) (*clientv3.TxnResponse, error) {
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
	for others := len(c.options.Members()) - 1; others > 0 && err != nil && !sent && ctx.Err() == nil; others-- {
		err = c.attempt(ctx, Timeout, send)
	}
	switch {
	case err == nil:
		syncx.Raise(&c.highest, response.Header.Revision)
		return response, nil
	case !sent || isAny(err, refusals):
		return nil, unavailable(err)
	}
	return nil, fmt.Errorf("%w: %w", engine.ErrUncertain, described(err))
}

// Watch calls changed for each key in a range that is put or deleted, until ctx
// ends. It calls it with nil each time that it begins, which it does on each new member.
func (c *Client) Watch(ctx context.Context, span engine.Range, changed func(*clientv3.Event)) {
	for ; ctx.Err() == nil; time.Sleep(4 * retryPause) {
		turn := c.turn.Load()
		conn, err := c.connect(turn.member)
		if err != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(turn.ctx, cancel)
		_ = conn.use(ctx, func(ctx context.Context, conn *Conn) error { // Other calls report what is wrong.
			responses := conn.watcher.Watch(ctx, span.From, clientv3.WithRange(span.To), clientv3.WithCreatedNotify())
			for response := range responses {
				if response.Created && !response.Canceled {
					changed(nil)
				}
				for _, event := range response.Events {
					changed(event)
				}
			}
			return nil
		})
		stop()
		cancel()
	}
}

// WentBack reports whether etcd has answered a confirmed read from a revision below one that it had shown before.
func (c *Client) WentBack() bool { return c.wentBack.Load() }

// ForgetRevisions accepts etcd as it now is.
func (c *Client) ForgetRevisions() {
	c.highest.Store(0)
	c.wentBack.Store(false)
}

// attempt makes a call to the member in use, and turns to the next if that might do better.
func (c *Client) attempt(ctx context.Context, patience time.Duration, call func(context.Context, *Conn) error) error {
	current := c.turn.Load()
	conn, err := c.connect(current.member)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err = conn.use(ctx, call)
	}
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	c.failures.Add(1)
	if isAny(err, finalErrors) {
		return err
	}
	members := c.options.Members()
	next := members[(slices.Index(members, current.member)+1)%len(members)]
	if c.turn.CompareAndSwap(current, newTurn(next)) {
		current.end()
	}
	return err
}

// Ask makes one call to one member. A failure does not end that member's turn.
func (c *Client) Ask(ctx context.Context, endpoint string, call func(context.Context, *Conn) error) error {
	conn, err := c.connect(endpoint)
	if err != nil {
		return err
	}
	return conn.use(ctx, func(ctx context.Context, conn *Conn) error {
		return clientv3.ContextError(ctx, call(ctx, conn))
	})
}

func (c *Client) connect(endpoint string) (*Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.conns[endpoint]; conn != nil {
		return conn, nil
	}
	conn, err := dial(endpoint, c.options)
	if err == nil {
		c.conns[endpoint] = conn
	}
	return conn, err
}

// IsDenial reports whether etcd has refused the login or its rights, which waiting will not mend.
func IsDenial(err error) bool { return isAny(err, denials) }

// isTimeout also knows the error that gRPC gives if the member sees the deadline pass before our own timer fires.
func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded
}

func isAny(err error, targets []error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func unavailable(cause error) error {
	return fmt.Errorf("%w: %w", engine.ErrUnavailable, described(cause))
}

// described puts an error of etcd's in words for the operator.
func described(err error) error {
	if isTimeout(err) {
		return errors.New("etcd does not answer")
	}
	if IsDenial(err) {
		return fmt.Errorf("%w; check --etcd-user and --etcd-password, and that user's rights to --etcd-prefix", err)
	}
	if errors.Is(err, rpctypes.ErrNoSpace) { // It is no refusal: etcd may apply the write that reaches the quota.
		return errors.New("etcd has reached its quota; " + alarmRemedy)
	}
	if rpc, ok := status.FromError(err); ok {
		return fmt.Errorf("etcd: %s", rpc.Message())
	}
	return err
}
