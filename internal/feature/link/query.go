package link

import (
	"cmp"
	"errors"
	"math/big"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

const (
	defaultScanCount = 10
	largestScanCount = 1000
)

func (l *Links) get(call *command.Call, tx *collection.Tx) error {
	_, k, err := l.named(call, tx)
	if k.exists() && k.state(tx.Now()) == live {
		call.Reply.Text(k.url)
	} else {
		call.Reply.Null()
	}
	return err
}

func (l *Links) find(call *command.Call, tx *collection.Tx) error {
	url, err := l.Site.target(call.Text(urlArg))
	if err != nil {
		return err
	}
	call.Reply.TextOrNull(string(tx.Get(indexKey(url)).Value))
	return nil
}

func (l *Links) info(call *command.Call, tx *collection.Tx) error {
	key, k, err := l.named(call, tx)
	if err != nil || !isKey(key) {
		call.Reply.Null()
		return err
	}
	// The visits are read even for an unknown link, so that one prefetch gets both records.
	visits, _ := collection.Load[tally](tx, visitsPrefix+key)
	if !k.exists() {
		call.Reply.Null()
		return nil
	}
	if k.maxVisits == 0 {
		visits = l.visits.total(visited{key, k.createdMs}, visits)
	}
	l.describe(call.Reply, tx, key, k, visits)
	return nil
}

func (l *Links) describe(reply *command.Reply, tx *collection.Tx, key string, k link, visits tally) {
	var shortURL string
	if l.Site.base != "" {
		shortURL = l.Site.base + escape(key)
	}
	reply.Map(14)
	reply.TextField("key", key)
	reply.TextField("url", k.url)
	reply.TextOrNullField("short_url", shortURL)
	reply.TextField("state", k.state(tx.Now()))
	reply.TextField("kind", strings.ToLower(kindWords[k.kind]))
	reply.FlagField("permanent", k.permanent)
	reply.IntField("visits", visits.Count)
	reply.IntOrNullField("max_visits", k.maxVisits)
	reply.IntField("created_ms", k.createdMs)
	reply.IntOrNullField("expires_ms", tx.UnixMs(k.deadline))
	reply.IntOrNullField("last_visit_ms", visits.LastMs)
	reply.FlagField("pass_query", k.passesQuery)
	reply.Text("tags")
	reply.Array(len(k.tags.list()))
	for _, tag := range k.tags.list() {
		reply.Text(tag)
	}
	reply.Text("visits_by_day")
	visits.describeDays(reply, tx.UnixMs(tx.Now()))
}

// A cursor is the last key that was seen, as a number.
func parseCursor(text string) (key string, err error) {
	var number big.Int
	if len(text) <= 3*longestAliasBytes {
		if _, ok := number.SetString(text, 10); ok && (text == "0" || isKey(string(number.Bytes()))) {
			return string(number.Bytes()), nil
		}
	}
	return "", command.ErrCursor
}

func (l *Links) scan(call *command.Call, tx *collection.Tx) error {
	after, err := parseCursor(call.Text(cursorArg))
	if err = errors.Join(err, command.CheckPattern(call.Bytes(matchArg))); err != nil {
		return err
	}
	if err := tx.Lengthy(); err != nil {
		return err
	}
	count := int(min(call.IntOr(countArg, defaultScanCount), largestScanCount))
	pattern := norm.NFC.String(call.Text(matchArg))
	tag, err := parseTags(call.Text(tagArg))
	if err != nil || call.Has(tagArg) && len(tag.list()) != 1 {
		return cmp.Or(err, command.Errorf("TAG takes one tag"))
	}
	entries := permittedLinksAfter(call, tx, string(tag), after, count)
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

// permittedLinksAfter skips all the links that the user may not read, however many there are, since a cursor that
// ended on one would give its key away.
func permittedLinksAfter(call *command.Call, tx *collection.Tx, tag, key string, count int) (found []engine.Entry) {
	for size := count; ; size = largestScanCount {
		var entries []engine.Entry
		if tag == "" {
			entries = linksAfter(tx, key, size)
		} else {
			entries = taggedAfter(tx, tag, key, size)
		}
		for _, entry := range entries {
			key = entry.Key[len(linkPrefix):]
			if len(found) < count && call.Permits(command.ToRead, key) {
				found = append(found, entry)
			}
		}
		if len(found) == count || len(entries) < size {
			return found
		}
	}
}

func taggedAfter(tx *collection.Tx, tag, key string, count int) []engine.Entry {
	prefix := taggedPrefix(tag)
	entries := tx.Scan(engine.Prefix(prefix).After(prefix+key), count)
	for i, entry := range entries {
		stored := linkPrefix + entry.Key[len(prefix):]
		entries[i] = tx.Get(stored)
		entries[i].Key = stored // An entry that is still to be fetched may have none.
	}
	return entries
}

// linksAfter first tries the keys that start as the last did, since etcd counts a whole range whatever the limit.
func linksAfter(tx *collection.Tx, key string, count int) []engine.Entry {
	first, _ := utf8.DecodeRuneInString(key + "-")
	all, near := engine.Prefix(linkPrefix), engine.Range{To: linkPrefix + string(first+1)}.After(linkPrefix+key)
	entries := tx.Scan(near, count)
	return append(entries, tx.Scan(engine.Range{From: near.To, To: all.To}, count-len(entries))...)
}
