package etcd

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A meter answers range reads as etcd does, and adds up what they would cost it.
type meter struct {
	pb.KVClient
	keys  []string // in order
	value []byte
	// fail, if set, may give a trip an error.
	fail func(context.Context) error

	trips, counted, largest int
}

func newMeter(count int, key func(i int) string) (*meter, *remote) {
	m := new(meter)
	for i := range count {
		m.keys = append(m.keys, "k/"+key(i))
	}
	slices.Sort(m.keys)
	client := NewClient(Options{Endpoints: []string{"meter"}})
	client.conns["meter"] = &Conn{KV: clientv3.NewKVFromKVClient(m, nil)}
	return m, newRemote(client, nil)
}

func (m *meter) Txn(ctx context.Context, txn *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	m.trips++
	if m.fail != nil {
		if err := m.fail(ctx); err != nil {
			return nil, err
		}
	}
	request := txn.Success[0].GetRequestRange()
	from, _ := slices.BinarySearch(m.keys, string(request.Key))
	to, _ := slices.BinarySearch(m.keys, string(request.RangeEnd))
	keys := m.keys[from:max(from, to)]
	found := &pb.RangeResponse{Count: int64(len(keys))}
	for _, key := range keys[:min(len(keys), int(request.Limit))] {
		found.Kvs = append(found.Kvs, &mvccpb.KeyValue{Key: []byte(key), Value: m.value})
	}
	m.counted, m.largest = m.counted+len(keys), max(m.largest, len(found.Kvs)*len(m.value))
	return &pb.TxnResponse{
		Header: &pb.ResponseHeader{Revision: 1}, Succeeded: true,
		Responses: []*pb.ResponseOp{{Response: &pb.ResponseOp_ResponseRange{ResponseRange: found}}},
	}, nil
}

func hashed(i int) string {
	sum := sha256.Sum256(fmt.Append(nil, i))
	return string(sum[:6])
}

var keyShapes = map[string]func(i int) string{
	"hashes":       hashed,
	"decimal":      func(i int) string { return fmt.Sprint("name", i) },
	"one count":    func(i int) string { return fmt.Sprintf("\x00%020d", i) },
	"small scopes": func(i int) string { return fmt.Sprintf("%x\x00%020d", hashed(i/150), i%150) },
	"large scopes": func(i int) string { return fmt.Sprintf("%x\x00%020d", hashed(i/20000), i%20000) },
	"high bytes":   func(i int) string { return strings.Repeat("\xff", 100) + hashed(i) },
}

func snapshotKeys(t *testing.T, r *remote) (keys []string, err error) {
	taken, err := r.Snapshot(t.Context(), engine.Prefix("k/"))
	testkit.Must(t, err)
	err = engine.VisitAll(t.Context(), taken, func(entry engine.Entry) error {
		keys = append(keys, entry.Key)
		return nil
	})
	return keys, err
}

func TestAListingCostsEtcdInProportionToItsLength(t *testing.T) {
	const count, pageSize = 100_000, 100
	for name, shape := range keyShapes {
		m, r := newMeter(count, shape)
		var keys []string
		for span := engine.Prefix("k/"); len(keys) < count; span = span.After(keys[len(keys)-1]) {
			found, err := (&reader{remote: r, ctx: t.Context()}).scanPages(span, pageSize)
			testkit.Must(t, err)
			testkit.Equal(t, len(found), pageSize)
			for _, entry := range found {
				keys = append(keys, entry.Key)
			}
		}
		testkit.Equal(t, slices.Equal(keys, m.keys), true)
		if m.counted > 64*count || m.trips > 2*count/pageSize { // Reading to the end each time counts 500 times.
			t.Errorf("%s: etcd counted %d keys in %d trips", name, m.counted, m.trips)
		}
	}
}

func TestASnapshotTakesFewTripsAndCountsLittle(t *testing.T) {
	const count = 200_000
	for name, shape := range keyShapes {
		m, r := newMeter(count, shape)
		keys, err := snapshotKeys(t, r)
		testkit.Must(t, err)
		testkit.Equal(t, slices.Equal(keys, m.keys), true)
		if m.counted > 20*count || m.trips > count/400 {
			t.Errorf("%s: etcd counted %d keys in %d trips", name, m.counted, m.trips)
		}
	}
}

func TestASnapshotOfLargeValuesHasShortPages(t *testing.T) {
	m, r := newMeter(5000, hashed)
	m.value = make([]byte, 64<<10)
	_, err := snapshotKeys(t, r)
	testkit.Must(t, err)
	testkit.Equal(t, m.largest <= pageBytes, true)
}

func TestASnapshotReadsAFailedPageAgain(t *testing.T) {
	for name, c := range map[string]struct {
		failure   error
		lastTrip  int
		isAllRead bool
	}{
		"a long stall": {status.Error(codes.Unavailable, "stalled"), 200, true},
		"an outage":    {status.Error(codes.Unavailable, "down"), 1 << 30, false},
		"a compaction": {rpctypes.ErrGRPCCompacted, 4, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, r := newMeter(5000, hashed)
				m.fail = func(context.Context) error {
					if 4 <= m.trips && m.trips <= c.lastTrip {
						return c.failure
					}
					return nil
				}
				keys, err := snapshotKeys(t, r)
				testkit.Equal(t, err == nil, c.isAllRead)
				testkit.Equal(t, slices.Equal(keys, m.keys), c.isAllRead)
			})
		})
	}
}

func TestATimeoutThatTheMemberSeesFirstLengthensTheNextAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := newMeter(1, hashed)
		m.fail = func(ctx context.Context) error {
			if deadline, _ := ctx.Deadline(); time.Until(deadline) <= firstAttempt {
				return status.Error(codes.DeadlineExceeded, "stream terminated by RST_STREAM")
			}
			return nil
		}
		_, err := r.scan(t.Context(), engine.Prefix("k/"), 1, 0)
		testkit.Must(t, err)
		testkit.Equal(t, m.trips, 2)
	})
}
