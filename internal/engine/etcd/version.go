package etcd

import (
	"context"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// knownFaults are those of etcd that bear on a cluster, in the order in which they were mended.
// Each lists the release that mended it in each minor version.
var knownFaults = []struct {
	effect   string
	mendedIn []semver.Version
}{
	{
		effect:   "an old leader can revoke live leases",
		mendedIn: []semver.Version{*semver.New("3.4.31"), *semver.New("3.5.13")},
	},
	{
		effect:   "a read can be stale after a member was paused",
		mendedIn: []semver.Version{*semver.New("3.4.42"), *semver.New("3.5.28"), *semver.New("3.6.9")},
	},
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

// Version asks one of the endpoints.
func (c *Client) Version(ctx context.Context, endpoint string) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = c.Ask(ctx, endpoint, func(ctx context.Context, conn *Conn) error {
		status, err := conn.Maintenance.Status(ctx, &pb.StatusRequest{})
		version = status.GetVersion()
		return err
	})
	return version, err
}
