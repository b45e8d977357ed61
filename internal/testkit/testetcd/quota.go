package testetcd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	ballastKey = "/ballast"
	// mostBallast is in MiB, and above any quota that a test sets.
	mostBallast = 512
)

// FillQuota is another user of etcd, which writes until the alarm is raised.
func FillQuota(ctx context.Context, client *clientv3.Client) (err error) {
	ballast := strings.Repeat("x", 1<<20)
	for range mostBallast {
		_, err = client.Put(ctx, ballastKey, ballast)
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("%d MiB did not fill etcd", mostBallast), err)
}

// Compact drops all the history, and what FillQuota wrote.
func Compact(ctx context.Context, client *clientv3.Client) error {
	deleted, err := client.Delete(ctx, ballastKey)
	if err != nil {
		return err
	}
	_, err = client.Compact(ctx, deleted.Header.Revision, clientv3.WithCompactPhysical())
	return err
}

// Defragment shrinks each member's file.
func Defragment(ctx context.Context, client *clientv3.Client) error {
	for _, endpoint := range client.Endpoints() {
		if _, err := client.Defragment(ctx, endpoint); err != nil {
			return err
		}
	}
	return nil
}

// Disarm ends every alarm.
func Disarm(ctx context.Context, client *clientv3.Client) error {
	_, err := client.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	return err
}
