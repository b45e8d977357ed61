package link

import (
	"errors"
	"math/big"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	defaultScanCount = 10
	largestScanCount = 1000
)

func (l *Links) get(call *command.Call, tx *ledger.Tx) error {
	_, k, err := l.named(call, tx)
	if k.exists() && k.state(tx.Now()) == live {
		call.Reply.Text(k.url)
	} else {
		call.Reply.Null()
	}
	return err
}

func (l *Links) find(call *command.Call, tx *ledger.Tx) error {
	url, err := l.site.target(call.Text(urlArg))
	if err != nil {
		return err
	}
	call.Reply.TextOrNull(string(tx.Get(indexKey(url)).Value))
	return nil
}

func (l *Links) info(call *command.Call) error {
	key, err := l.site.keyIn(call.Text(keyArg))
	if err != nil {
		return err
	}
	return l.ledger.Viewing(func(call *command.Call, tx *ledger.Tx) error {
		if !isKey(key) {
			call.Reply.Null()
			return nil
		}
		l.visits.saving.RLock() // so that no visit is counted both as saved and as unsaved, or as neither
		defer l.visits.saving.RUnlock()
		tx.Fetch(linkPrefix+key, visitsPrefix+key)
		k := loadLink(tx, key)
		saved, _ := ledger.Load[tally](tx, visitsPrefix+key)
		if k.maxVisits == 0 {
			saved = saved.plus(l.visits.unsavedOf(visited{key, k.createdMs}))
		}
		if k.exists() {
			l.describe(call.Reply, tx, key, k, saved)
		} else {
			call.Reply.Null()
		}
		return nil
	})(call)
}

func (l *Links) describe(reply *command.Reply, tx *ledger.Tx, key string, k link, visits tally) {
	var shortURL string
	if l.site.base != "" {
		shortURL = l.site.base + key
	}
	reply.Map(11)
	reply.TextField("key", key)
	reply.TextField("url", k.url)
	reply.TextOrNullField("short_url", shortURL)
	reply.TextField("state", k.state(tx.Now()))
	reply.TextField("kind", strings.ToLower(kindWords[k.kind]))
	reply.Text("permanent")
	reply.Flag(k.permanent)
	reply.IntField("visits", visits.Count)
	reply.IntOrNullField("max_visits", k.maxVisits)
	reply.IntField("created_ms", k.createdMs)
	reply.IntOrNullField("expires_ms", tx.UnixMs(k.deadline))
	reply.IntOrNullField("last_visit_ms", visits.LastMs)
}

// A cursor is the last key that was seen, as a number.
func parseCursor(text string) (key string, err error) {
	var number big.Int
	if len(text) <= 3*longestAlias {
		if _, ok := number.SetString(text, 10); ok && (text == "0" || isKey(string(number.Bytes()))) {
			return string(number.Bytes()), nil
		}
	}
	return "", command.ErrCursor
}

func (l *Links) scan(call *command.Call, tx *ledger.Tx) error {
	after, err := parseCursor(call.Text(cursorArg))
	if err = errors.Join(err, command.CheckPattern(call.Bytes(matchArg))); err != nil {
		return err
	}
	count, pattern := int(min(call.IntOr(countArg, defaultScanCount), largestScanCount)), call.Text(matchArg)
	entries := linksAfter(tx, after, count)
	var keys []string
	for _, entry := range entries {
		k, err := decodeLink(entry)
		tx.Fail(err)
		after = entry.Key[len(linkPrefix):]
		if k.exists() && (!call.Has(matchArg) || command.Match(pattern, after) || command.Match(pattern, k.url)) {
			keys = append(keys, after)
		}
	}
	if len(entries) < count {
		after = ""
	}
	call.Reply.Array(2)
	call.Reply.Text(new(big.Int).SetBytes([]byte(after)).String())
	call.Reply.Array(len(keys))
	for _, key := range keys {
		call.Reply.Text(key)
	}
	return nil
}

// linksAfter first tries the keys that start as the last did, since etcd counts a whole range whatever the limit.
func linksAfter(tx *ledger.Tx, key string, count int) []store.Entry {
	all, near := store.Prefix(linkPrefix), store.Prefix(linkPrefix+(key + "-")[:1]).After(linkPrefix+key)
	entries := tx.Scan(near, count)
	return append(entries, tx.Scan(store.Range{From: near.To, To: all.To}, count-len(entries))...)
}
