package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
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
	"google.golang.org/grpc/metadata"
)

// staleLogins are the errors with which etcd turns a request away until there is a new login.
var staleLogins = []error{rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty}

// A Conn is a connection to one member. Its keys are under the prefix.
type Conn struct {
	clientv3.KV
	clientv3.Lease
	Cluster     pb.ClusterClient
	Maintenance pb.MaintenanceClient

	watcher clientv3.Watcher
	client  *clientv3.Client

	// The login is our own business. etcd's client sends its stale token along
	// with a new login, which etcd 3.4 refuses, and then never recovers.
	username, password string
	token              atomic.Pointer[string]
	loggingIn          chan struct{} // full during a login
}

// dial does not wait for the connection.
func dial(endpoint string, options Options) (*Conn, error) {
	config := clientv3.Config{
		Endpoints: []string{endpoint}, TLS: options.TLS, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: Timeout,
		// This counts the first attempt. The client's own retries would repeat a stale token until the deadline.
		MaxUnaryRetries: 1,
		DialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{
					BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second,
				},
				MinConnectTimeout: Timeout,
			}),
		},
	}
	if options.Dial != nil {
		config.DialOptions = append(config.DialOptions, grpc.WithContextDialer(options.Dial))
	}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	// Without the client's own call options, a call fails at once if there is no connection, and says why.
	link := client.ActiveConnection()
	kv := clientv3.NewKVFromKVClient(pb.NewKVClient(link), nil)
	return &Conn{
		KV:          namespace.NewKV(kv, options.Prefix),
		Lease:       client.Lease,
		Cluster:     pb.NewClusterClient(link),
		Maintenance: pb.NewMaintenanceClient(link),
		watcher:     namespace.NewWatcher(client.Watcher, options.Prefix),
		client:      client,
		username:    options.Username,
		password:    options.Password,
		loggingIn:   make(chan struct{}, 1),
	}, nil
}

// use makes a call, logging in first or again if need be.
func (c *Conn) use(ctx context.Context, call func(context.Context, *Conn) error) (err error) {
	ctx = clientv3.WithRequireLeader(ctx)
	if c.username == "" {
		err = call(ctx, c)
		// This happens if a certificate is the login, and etcd's users have just changed.
		if errors.Is(err, rpctypes.ErrAuthOldRevision) {
			err = call(ctx, c)
		}
		return err
	}
	for range 2 {
		token := c.token.Load()
		if token == nil {
			if token, err = c.logIn(ctx); err != nil {
				return err
			}
		}
		err = call(metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token), c)
		if !isAny(err, staleLogins) {
			break
		}
		c.token.CompareAndSwap(token, nil)
	}
	return err
}

// logIn lets one login run at a time. The login outlives its caller,
// since etcd can take longer to hash a password than an attempt lasts.
func (c *Conn) logIn(ctx context.Context) (*string, error) {
	select {
	case c.loggingIn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var token *string
	done := make(chan error, 1)
	go func() {
		defer func() { <-c.loggingIn }()
		var err error
		token = c.token.Load()
		if token == nil {
			token, err = c.authenticate(context.WithoutCancel(ctx))
		}
		done <- err
	}()
	select {
	case err := <-done:
		return token, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Conn) authenticate(ctx context.Context) (*string, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	login := &pb.AuthenticateRequest{Name: c.username, Password: c.password}
	response, err := pb.NewAuthClient(c.client.ActiveConnection()).Authenticate(ctx, login)
	err = clientv3.ContextError(ctx, err)
	if err != nil && !errors.Is(err, rpctypes.ErrAuthNotEnabled) {
		return nil, err
	}
	token := response.GetToken()
	c.token.Store(&token)
	return &token, nil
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
