package link

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
)

// The records. Visits are apart from their link, so that saving them neither copies the URL nor empties caches.
const (
	linkPrefix   = Collection + "/k/" // and the key: the link
	indexPrefix  = Collection + "/u/" // and a URL's hash: the key of its shared link
	visitsPrefix = Collection + "/v/" // and the key: a tally
	tagPrefix    = Collection + "/t/" // and a tag, a comma and the key: nothing
)

// What a link is charged in etcd besides its URL, and what stays of that once it is deleted.
const (
	linkOverhead = 450
	retiredCost  = 100
)

// A kind says where a link's key came from.
type kind byte

const (
	alias    kind = iota
	separate      // generated
	shared        // generated, and given to all who add its URL
)

var kindWords = [...]string{alias: "ALIAS", separate: "SEPARATE", shared: "SHARED"}

// A link with no URL has been deleted, and only keeps its key from being generated.
type link struct {
	options
	kind      kind
	usedUp    bool
	createdMs int64
	deadline  clock.Time // 0 for none
	url       string
	tags      tags
}

// options are what a request must repeat, to be the same one.
type options struct {
	permanent, passesQuery bool
	ttl                    int64 // in seconds
	maxVisits              int64
}

func (k link) exists() bool { return k.url != "" }

const live = "live"

func (k link) state(now clock.Time) string {
	switch {
	case k.usedUp:
		return "used_up"
	case k.deadline != 0 && now > k.deadline:
		return "expired"
	}
	return live
}

// A stored link is a byte of flags, four varints, any tags after their length, and the URL.
const (
	kindMask      = 0b11
	permanentFlag = 1 << 2
	usedUpFlag    = 1 << 3
	queryFlag     = 1 << 4
	tagsFlag      = 1 << 5
)

func (k link) encode() []byte {
	value := append(make([]byte, 0, 32+len(k.url)), byte(k.kind))
	if k.permanent {
		value[0] |= permanentFlag
	}
	if k.usedUp {
		value[0] |= usedUpFlag
	}
	if k.passesQuery {
		value[0] |= queryFlag
	}
	for _, number := range []int64{k.createdMs, int64(k.deadline), k.ttl, k.maxVisits} {
		value = binary.AppendVarint(value, number)
	}
	if k.tags != "" {
		value[0] |= tagsFlag
		value = append(binary.AppendUvarint(value, uint64(len(k.tags))), k.tags...)
	}
	return append(value, k.url...)
}

func decodeLink(entry engine.Entry) (k link, err error) {
	if !entry.Exists() {
		return k, nil
	}
	rest := entry.Value
	if len(rest) == 0 || kind(rest[0]&kindMask) > shared {
		return link{}, engine.Damaged(entry.Key)
	}
	flags, rest := rest[0], rest[1:]
	k.kind = kind(flags & kindMask)
	k.permanent, k.usedUp, k.passesQuery = flags&permanentFlag != 0, flags&usedUpFlag != 0, flags&queryFlag != 0
	for _, number := range []*int64{&k.createdMs, (*int64)(&k.deadline), &k.ttl, &k.maxVisits} {
		var size int
		*number, size = binary.Varint(rest)
		if size <= 0 {
			return link{}, engine.Damaged(entry.Key)
		}
		rest = rest[size:]
	}
	if flags&tagsFlag != 0 {
		length, size := binary.Uvarint(rest)
		if size <= 0 || length > uint64(len(rest)-size) {
			return link{}, engine.Damaged(entry.Key)
		}
		k.tags, rest = tags(rest[size:][:length]), rest[size:][length:]
	}
	k.url = string(rest)
	return k, nil
}

func loadLink(tx *collection.Tx, key string) link {
	if !isKey(key) {
		return link{}
	}
	k, err := decodeLink(tx.Get(linkPrefix + key))
	tx.Fail(err)
	return k
}

func hashOf(url string) []byte {
	hash := sha256.Sum256([]byte(url))
	return hash[:24]
}

func indexKeyOf(hash []byte) string { return indexPrefix + base64.RawURLEncoding.EncodeToString(hash) }
func indexKey(url string) string    { return indexKeyOf(hashOf(url)) }
