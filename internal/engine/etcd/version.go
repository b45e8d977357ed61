package etcd

import (
	"context"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// knownFaults are those that bear on a cluster, in the order in which they were mended. Each has a release for each minor version.
var knownFaults = []struct {
	effect   string
	mendedIn []semver.Version
}{
	{"an old leader can revoke live leases", []semver.Version{*semver.New("3.4.31"), *semver.New("3.5.13")}},
	{"a read can be stale after a member was paused", []semver.Version{*semver.New("3.4.42"), *semver.New("3.5.28"), *semver.New("3.6.9")}},
}

// KnownFaults lists those of a version of etcd, and names the first release that has none of them.
func KnownFaults(version string) (effects []string, mendedIn string) {
	running, err := semver.NewVersion(version)
	if err != nil {
		return nil, ""
	}
	for _, fault := range knownFaults {
		for _, mended := range fault.mendedIn {
			if running.LessThan(mended) {
				effects, mendedIn = append(effects, fault.effect), mended.String()
				break
			}
			if running.Minor == mended.Minor {
				break
			}
		}
	}
	return effects, mendedIn
}

// Version asks one of the endpoints, by its index. A failure does not end that member's turn.
func (c *Client) Version(ctx context.Context, endpoint int) (version string, err error) {
	conn, err := c.connect(endpoint)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = conn.use(ctx, func(ctx context.Context, conn *Conn) error {
		status, err := pb.NewMaintenanceClient(conn.client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
		version = status.GetVersion()
		return clientv3.ContextError(ctx, err)
	})
	return version, err
}
