package link

import (
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

var errNothingToEdit = command.Errorf("say what to change: TTL, PERSIST, MAXVISITS, TAGS, PASSQUERY or DROPQUERY")

func (l *Links) edit(call *command.Call, tx *collection.Tx) error {
	key, old, err := l.named(call, tx)
	if err != nil {
		return err
	}
	var visits tally
	if isKey(key) {
		visits, _ = collection.Load[tally](tx, visitsPrefix+key)
	}
	switch {
	case len(call.Words) == 2:
		return errNothingToEdit
	case !old.exists():
		return errNoLink(key)
	}
	k, err := edited(call, old, tx.Now())
	if err != nil {
		return err
	}
	if old.maxVisits == 0 && k.maxVisits > 0 { // From now on only the stored tally counts.
		visits = l.visits.total(visited{key, k.createdMs}, visits)
		tx.Put(visitsPrefix+key, engine.Encode(visits))
		tx.OnCommit(func() { l.visits.forget(visited{key, k.createdMs}) })
	}
	k.usedUp = k.maxVisits > 0 && visits.Count >= k.maxVisits
	if k.options != old.options { // Whoever adds the URL later has not asked for these.
		k = unshare(tx, k)
	}
	retag(tx, key, old.tags, k.tags)
	l.replace(tx, key, k)
	call.Reply.OK()
	if k.tags.cost() > old.tags.cost() {
		tx.Fail(tx.CheckSpace())
	}
	return l.checkFormat(key, k)
}

func edited(call *command.Call, k link, now clock.Time) (_ link, err error) {
	if call.Has(ttlArg) || call.Has(persistArg) {
		k.setTTL(call.Int(ttlArg), now)
	}
	k.maxVisits = call.IntOr(visitLimitArg, k.maxVisits)
	k.passesQuery = call.Has(passQueryArg) || k.passesQuery && !call.Has(dropQueryArg)
	if call.Has(tagsArg) {
		if k.tags, err = parseTags(call.Text(tagsArg)); err != nil {
			return k, err
		}
	}
	return k, k.checkQuery()
}

// setTTL takes 0 for none.
func (k *link) setTTL(seconds int64, now clock.Time) {
	k.ttl, k.deadline = seconds, 0
	if seconds > 0 {
		k.deadline = now + clock.Of(time.Duration(seconds)*time.Second)
	}
}

func errNoLink(key string) error {
	return command.Errorf("no link has the key '%s'", command.Excerpt([]byte(key)))
}

// checkFormat shuts out the releases that would answer 404 for a link's key, or misread its record.
func (l *Links) checkFormat(key string, k link) error {
	switch {
	case !isPlainKey(key):
		return l.Runner.NeedFormat(engine.SecondFormat, "a key with more than ASCII letters, digits, - and _")
	case k.tags != "" || k.passesQuery:
		return l.Runner.NeedFormat(engine.SecondFormat, "a link with TAGS or PASSQUERY")
	}
	return nil
}
