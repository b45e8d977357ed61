package cluster

import (
	"strconv"
	"time"

	"github.com/google/uuid"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

// The cluster's own keys. Those of owners, homes and beats have a lease, and the others never go.
const (
	charterKey     = "cluster/charter"
	floorKey       = "cluster/floor"
	foldersPrefix  = "cluster/folders/"
	ceilingsPrefix = "cluster/ceilings/"
	ownersPrefix   = "cluster/owners/"
	homesPrefix    = "cluster/homes/"
	beatsPrefix    = "cluster/beats/"
)

func ceilingKey(node int64) string    { return ceilingsPrefix + strconv.FormatInt(node, 10) }
func ownerKey(node int64) string      { return ownersPrefix + strconv.FormatInt(node, 10) }
func homeKey(home uuid.UUID) string   { return homesPrefix + home.String() }
func folderKey(home uuid.UUID) string { return foldersPrefix + home.String() }
func beatKey(home uuid.UUID) string   { return beatsPrefix + home.String() }

// A charter is what all the servers must agree on.
type charter struct {
	Format int       `json:"nextid_format"`
	Layout string    `json:"layout"`
	Epoch  time.Time `json:"epoch"`
	// Eras has one entry from the founding, and one from each repair.
	Eras []era `json:"eras"`
	// LatestSeen is the latest era of any server that has blocked the cluster. A repair's must be later.
	LatestSeen era `json:"latest_seen,omitempty"`
	// Blocked is why no server may go on until a repair.
	Blocked string `json:"blocked,omitempty"`
}

// An era is named by when it began, in Unix microseconds.
type era int64

// A floor is below every ID that any node may issue from now on.
type floor struct {
	MinID int64 `json:"min_id,string"`
}

// A ceiling is above every ID that a node ID has been used for, by any server.
type ceiling struct {
	Time time.Time `json:"ceiling"`
	By   uuid.UUID `json:"by"` // a process
	// Window is how far ahead of its clock that process keeps it.
	Window time.Duration `json:"window_ns"`
}

// An owner holds a node ID.
type owner struct {
	Address string `json:"address"`
}

// A Contact is how the other servers reach one.
type Contact struct {
	Address string `json:"address"`
	// Certificate is the SHA-256 of the one that it shows, if it takes TLS there.
	Certificate []byte `json:"certificate_sha256,omitempty"`
	// Password is new for each process, so another that has its address does not pass for it.
	Password string `json:"password"`
}

// A beat is a server's latest word on itself.
type beat struct {
	Home    uuid.UUID `json:"home"`
	Node    int64     `json:"node_id"`
	Address string    `json:"address"`
	Version string    `json:"version"`
	Ceiling time.Time `json:"ceiling"`
	// Clock is nil while the server asks for the time. It was read after the server had heard the revision Heard.
	Clock *clock.Reading `json:"clock,omitempty"`
	Drift int64          `json:"drift_ms"`
	Heard int64          `json:"heard"`
}

// A stored record is one as it was read. Its revision is 0 if it was absent.
type stored[T any] struct {
	value             T
	revision, created int64
	lease             clientv3.LeaseID
}

func (s stored[T]) exists() bool { return s.revision != 0 }

func decode[T any](found *mvccpb.KeyValue) (stored[T], error) {
	value, err := store.Decode[T](store.Entry{Key: string(found.Key), Value: found.Value, Revision: found.ModRevision})
	return stored[T]{value, found.ModRevision, found.CreateRevision, clientv3.LeaseID(found.Lease)}, err
}

// A reply is the answers to a transaction's operations. It keeps the first error in decoding them.
type reply struct {
	*clientv3.TxnResponse
	err error
}

// one decodes the answer to a read of one key.
func one[T any](r *reply, operation int) (record stored[T]) {
	for _, record = range all[T](r, operation, "") {
		break
	}
	return record
}

// all decodes the answer to a read of a prefix, by the rest of each key.
func all[T any](r *reply, operation int, prefix string) map[string]stored[T] {
	records := map[string]stored[T]{}
	for _, found := range etcdstore.Found(r.TxnResponse, operation) {
		if r.err == nil {
			records[string(found.Key[len(prefix):])], r.err = decode[T](found)
		}
	}
	return records
}

func getAll(prefix string) clientv3.Op { return clientv3.OpGet(prefix, clientv3.WithPrefix()) }

func put[T any](key string, record T, lease clientv3.LeaseID) clientv3.Op {
	return clientv3.OpPut(key, string(store.Encode(record)), clientv3.WithLease(lease))
}

func createdAt(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", revision)
}
