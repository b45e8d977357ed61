package link

import (
	"cmp"
	"errors"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// requested reads the arguments that LINK.ADD and LINK.RESTORE have in common.
func (l *Links) requested(call *command.Call, tx *collection.Tx) (k link, err error) {
	k.options = options{
		permanent:   call.Has(permanentArg),
		passesQuery: call.Has(passQueryArg),
		maxVisits:   call.Int(maxVisitsArg),
	}
	k.createdMs = call.IntOr(createdArg, tx.UnixMs(tx.Now()))
	if k.url, err = l.Site.target(call.Text(urlArg)); err != nil {
		return k, err
	}
	if k.tags, err = parseTags(call.Text(tagsArg)); err != nil {
		return k, err
	}
	return k, k.checkQuery()
}

func (l *Links) add(call *command.Call, tx *collection.Tx) error {
	k, err := l.requested(call, tx)
	if err != nil {
		return err
	}
	k.setTTL(call.Int(ttlArg), tx.Now())
	var key string
	switch {
	case call.Has(aliasArg):
		key, err = l.addAlias(tx, call.Text(aliasArg), k)
	case call.Has(newArg) || k.options != options{} || k.tags != "":
		k.kind = separate
		key, err = l.generate(tx, k)
	default:
		key, err = l.addShared(tx, k)
	}
	call.Reply.Text(key)
	return err
}

func (l *Links) addShared(tx *collection.Tx, k link) (key string, err error) {
	index := indexKey(k.url)
	if known := tx.Get(index); known.Exists() {
		return string(known.Value), nil
	}
	k.kind = shared
	key, err = l.generate(tx, k)
	tx.Put(index, []byte(key))
	return key, err
}

func (l *Links) generate(tx *collection.Tx, k link) (key string, err error) {
	value := k.encode()
	for isNew := false; !isNew; {
		key = l.draw()
		isNew = tx.Create(linkPrefix+key, value)
	}
	return key, l.account(tx, key, k)
}

// account charges for a link that has just been written, indexes its tags, and checks that it may be stored.
func (l *Links) account(tx *collection.Tx, key string, k link) error {
	tx.Charge(1, linkOverhead+len(k.url))
	retag(tx, key, "", k.tags)
	return cmp.Or(tx.CheckSpace(), l.checkFormat(key, k))
}

func (l *Links) addAlias(tx *collection.Tx, text string, k link) (key string, err error) {
	if key, err = l.Site.keyIn(text); err != nil {
		return "", err
	}
	switch old := loadLink(tx, key); {
	case old.url != k.url:
		return key, l.create(tx, key, k)
	case old.options != k.options || k.tags != "" && old.tags != k.tags:
		return "", errors.New("the alias has that URL already, with other options; LINK.DEL it first, or use LINK.EDIT")
	case old.state(tx.Now()) != live:
		return "", errors.New("the alias has that URL already, and has expired or is used up; " +
			"LINK.DEL it first, or use LINK.EDIT")
	}
	return key, nil
}

// create makes a link under a key that the client has chosen.
func (l *Links) create(tx *collection.Tx, key string, k link) error {
	if err := l.Site.checkAlias(key); err != nil {
		return err
	}
	switch old := loadLink(tx, key); {
	case old.exists():
		return command.Errorf("the key '%s' is taken by another URL", key)
	case old.kind != alias:
		return command.Errorf("the key '%s' was generated for a link that has been deleted, and is never used again",
			key)
	case tx.Get(linkPrefix + key).Exists():
		tx.Charge(0, -retiredCost)
	}
	tx.Put(linkPrefix+key, k.encode())
	return l.account(tx, key, k)
}

func (l *Links) restore(call *command.Call, tx *collection.Tx) error {
	key, err := l.Site.keyIn(call.Text(keyArg))
	if err != nil {
		return err
	}
	visits := tally{Count: call.Int(visitsArg), LastMs: call.Int(lastVisitArg)}
	k, err := l.requested(call, tx)
	if err := cmp.Or(err, visits.readDays(call.Text(daysArg))); err != nil {
		return err
	}
	k.kind = kind(call.Int(kindArg))
	if loadLink(tx, key).url == k.url {
		call.Reply.Int(0)
		return nil
	}
	k.usedUp = k.maxVisits > 0 && visits.Count >= k.maxVisits
	if call.Has(expiresArg) {
		k.deadline = tx.FromUnixMs(call.Int(expiresArg))
	}
	if k.kind == shared {
		index := indexKey(k.url)
		if k.options == (options{}) && k.deadline == 0 && !tx.Get(index).Exists() {
			tx.Put(index, []byte(key))
		} else {
			k.kind = separate
		}
	}
	if visits.Count > 0 || visits.LastMs > 0 {
		tx.Put(visitsPrefix+key, engine.Encode(visits))
	}
	call.Reply.Int(1)
	return l.create(tx, key, k)
}

func (l *Links) set(call *command.Call, tx *collection.Tx) error {
	key, k, err := l.named(call, tx)
	if err != nil {
		return err
	}
	url, err := l.Site.target(call.Text(urlArg))
	call.Reply.OK()
	switch {
	case err != nil || url == k.url:
		return err
	case !k.exists():
		return errNoLink(key)
	}
	growth := len(url) - len(k.url)
	k = unshare(tx, k)
	k.url = url
	if err := k.checkQuery(); err != nil {
		return err
	}
	l.replace(tx, key, k)
	tx.Charge(0, growth)
	if growth > 0 {
		return tx.CheckSpace()
	}
	return nil
}

func (l *Links) del(call *command.Call, tx *collection.Tx) error {
	key, k, err := l.named(call, tx)
	call.Reply.Flag(k.exists())
	if err != nil || !k.exists() {
		return err
	}
	l.remove(tx, key, k)
	return nil
}

// remove leaves a record behind if the key is one that could be generated, so that it never is again.
func (l *Links) remove(tx *collection.Tx, key string, k link) {
	k = unshare(tx, k)
	tx.Charge(-1, -linkOverhead-len(k.url))
	tx.Delete(visitsPrefix + key)
	retag(tx, key, k.tags, "")
	if k.kind != alias || mayBeGenerated(key) {
		tx.Charge(0, retiredCost)
		tx.Put(linkPrefix+key, link{kind: k.kind}.encode())
	} else {
		tx.Delete(linkPrefix + key)
	}
	l.uncache(tx, key)
	tx.OnCommit(func() { l.visits.forget(visited{key, k.createdMs}) })
}

func unshare(tx *collection.Tx, k link) link {
	if k.kind == shared {
		tx.Delete(indexKey(k.url))
		k.kind = separate
	}
	return k
}

func (l *Links) replace(tx *collection.Tx, key string, k link) {
	tx.Put(linkPrefix+key, k.encode())
	l.uncache(tx, key)
}

// uncache drops a link from this server's cache at the commit, since the engine's hint may come after the reply.
func (l *Links) uncache(tx *collection.Tx, key string) {
	tx.OnCommit(func() { l.Finder.forget(key) })
}

func (l *Links) named(call *command.Call, tx *collection.Tx) (key string, k link, err error) {
	key, err = l.Site.keyIn(call.Text(keyArg))
	return key, loadLink(tx, key), err
}
