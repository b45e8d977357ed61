package series

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/ranges"
)

// The records are under these prefixes, in this order. Neither a name nor a scope holds a zero byte.
const (
	prefix           = "series/"
	definitionPrefix = prefix + "about/" // name
	countPrefix      = prefix + "count/" // name, 0, scope, 0, period
	entryPrefix      = prefix + "entry/" // the same, and then the count
	tokenPrefix      = prefix + "token/" // name, 0, a ledger's ONCE token

	maxCountKey = len(countPrefix) + maxName + 1 + maxScope + 1 + 8
)

var (
	definitionRange = engine.Prefix(definitionPrefix)
	countRange      = engine.Prefix(countPrefix)
	entryRange      = engine.Prefix(entryPrefix)
	tokenRange      = engine.Prefix(tokenPrefix)
	wholeRange      = engine.Prefix(prefix)
	beforeEntries   = engine.Range{From: prefix, To: entryPrefix}
)

func definitionKey(name []byte) string { return definitionPrefix + string(name) }

// appendCountKey gives the key of the count that a number is from. It is also the name of its counter.
func appendCountKey(key, name []byte, n number) []byte {
	return appendPlace(append(key, countPrefix...), name, n)
}

func countKey(name []byte, n number) string { return string(appendCountKey(nil, name, n)) }

func entryKey(name []byte, n number) string {
	return string(binary.BigEndian.AppendUint64(appendPlace([]byte(entryPrefix), name, n), uint64(n.count)))
}

func tokenKey(name, token []byte) string { return tokenPrefix + string(name) + "\x00" + string(token) }

func appendPlace(key, name []byte, n number) []byte {
	key = append(append(append(append(key, name...), 0), n.scope...), 0)
	return binary.BigEndian.AppendUint64(key, uint64(n.period))
}

// parseKey reads the key of a count or an entry. For a definition or a token it gives only the name.
func parseKey(key string) (name []byte, n number, err error) {
	name, rest, _ := bytes.Cut([]byte(key[min(len(key), len(countPrefix)):]), []byte{0})
	scope, rest, _ := bytes.Cut(rest, []byte{0})
	switch {
	case strings.HasPrefix(key, definitionPrefix), strings.HasPrefix(key, tokenPrefix):
		return name, n, nil
	case strings.HasPrefix(key, entryPrefix) && len(rest) == 16:
		n.count = int64(binary.BigEndian.Uint64(rest[8:]))
	case !strings.HasPrefix(key, countPrefix) || len(rest) != 8:
		return nil, n, engine.Damaged(key)
	}
	n.scope, n.period = scope, period(binary.BigEndian.Uint64(rest))
	return name, n, nil
}

// encodeCount gives a count's record: its high-water mark, and how many of the series' restores that allows for.
func (s *series) encodeCount(state ranges.State) []byte {
	return binary.AppendUvarint(binary.AppendVarint(nil, state.Mark), uint64(len(s.Restores)))
}

// decodeCount gives the state of a period's count, whose record may be absent, with the skips of later restores.
func (s *series) decodeCount(entry engine.Entry, p period) (ranges.State, error) {
	state, restores := ranges.State{Settings: s.settings, Mark: s.Start - 1}, s.Restores
	if entry.Exists() {
		mark, size := binary.Varint(entry.Value)
		seen, seenSize := binary.Uvarint(entry.Value[max(size, 0):])
		if size <= 0 || seenSize <= 0 || mark < state.Mark || mark > state.Max || seen > uint64(len(restores)) {
			return state, engine.Damaged(entry.Key)
		}
		state.Mark, restores = mark, restores[seen:]
	}
	for _, r := range restores {
		if entry.Exists() || p <= r.Through {
			state = state.AtMark().Reserve(r.Skip)
		}
	}
	return state.AtMark(), nil
}

// An entry is a ledger's record of one number, or of a run that was skipped. It is stored under the last of them.
type entry struct {
	TimeMs int64  `json:"time_ms"`
	Token  []byte `json:"token,omitempty"`
	// Skipped is how many numbers the run has.
	Skipped  int64  `json:"skipped,omitempty"`
	VoidedMs int64  `json:"voided_ms,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// A receipt says which numbers a ledger gave for a token: Count of them, up to Last.
type receipt struct {
	Scope  string `json:"scope,omitempty"`
	Period period `json:"period,omitempty"`
	Last   int64  `json:"last"`
	Count  int64  `json:"count"`
}
