package etcd

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

func errorOf[T any](_ T, err error) error { return err }

// startWithLogin returns a Client whose user has only its prefix, and a way to set that user's password.
func startWithLogin(t *testing.T, options ...grpc.ServerOption) (client *Client, setPassword func(string)) {
	server := testetcd.Start(t, func(c *embed.Config) { c.BcryptCost, c.GRPCAdditionalServerOptions = 4, options })
	admin, err := clientv3.New(clientv3.Config{
		Endpoints: []string{server.Address}, Username: "root", Password: "root", Logger: zap.NewNop(),
	})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = admin.Close() })
	ctx := t.Context()
	for _, err := range []error{
		errorOf(admin.UserAdd(ctx, "root", "root")),
		errorOf(admin.RoleAdd(ctx, "root")),
		errorOf(admin.UserGrantRole(ctx, "root", "root")),
		errorOf(admin.UserAdd(ctx, "ids", "first")),
		errorOf(admin.RoleAdd(ctx, "ids")),
		errorOf(admin.UserGrantRole(ctx, "ids", "ids")),
		errorOf(admin.RoleGrantPermission(ctx, "ids", "/p/", "/p0", clientv3.PermissionType(clientv3.PermReadWrite))),
		errorOf(admin.AuthEnable(ctx)),
	} {
		testkit.Must(t, err)
	}
	client = NewClient(Options{Endpoints: []string{server.Address}, Prefix: "/p/", Username: "ids", Password: "first"})
	t.Cleanup(func() { testkit.Must(t, client.Close()) })
	return client, func(password string) { testkit.Must(t, errorOf(admin.UserChangePassword(ctx, "ids", password))) }
}

func TestStaleTokenIsReplacedAtOnce(t *testing.T) {
	t.Parallel()
	client, setPassword := startWithLogin(t)
	write := func() error { return errorOf(client.Write(t.Context(), nil, []clientv3.Op{clientv3.OpPut("k", "v")})) }
	read := func() error { return errorOf(client.Read(t.Context(), nil, clientv3.OpGet("k"))) }
	testkit.Must(t, write())
	for _, call := range []func() error{write, read} {
		setPassword("first") // This ends the user's tokens.
		testkit.Must(t, call())

		setPassword("second")
		err := call()
		testkit.Is(t, err, engine.ErrUnavailable)
		if !IsDenial(err) || !strings.Contains(err.Error(), "--etcd-password") {
			t.Errorf("with a wrong password: %v", err)
		}
		setPassword("first")
		testkit.Must(t, call())
	}
}

// A busy etcd may take longer over a password's hash than one attempt lasts.
func TestLoginOutlivesTheCallThatBeganIt(t *testing.T) {
	t.Parallel()
	first, giveUp := context.WithCancel(t.Context())
	gaveUp := make(chan struct{})
	var logins atomic.Int64
	slowly := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if login, isLogin := request.(*pb.AuthenticateRequest); isLogin && login.Name == "ids" {
			logins.Add(1)
			giveUp()
			<-gaveUp
		}
		return handle(ctx, request)
	}
	client, _ := startWithLogin(t, grpc.ChainUnaryInterceptor(slowly))
	_, err := client.Read(first, nil, clientv3.OpGet("k"))
	close(gaveUp)
	testkit.Is(t, err, engine.ErrUnavailable)
	testkit.Must(t, errorOf(client.Read(t.Context(), nil, clientv3.OpGet("k"))))
	testkit.Equal(t, logins.Load(), 1)
}
