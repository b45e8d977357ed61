package filterowner

import (
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const termsPeriod = time.Second

// A lapse is a folder's term, as written at a revision, whose contact record has gone.
type lapse struct {
	key      string
	revision int64
}

// endTerms deletes each term that it has seen lapse for its whole length, by this server's monotonic clock.
func (o *Owner) endTerms() {
	ends := map[lapse]time.Time{}
	for syncx.Sleep(o.ctx, termsPeriod) {
		lengths, err := o.findLapses()
		if err != nil {
			continue
		}
		earlier := ends
		ends = map[lapse]time.Time{}
		for each, length := range lengths {
			end, isKnown := earlier[each]
			if !isKnown {
				end = time.Now().Add(length)
			}
			ends[each] = end
			if !time.Now().Before(end) {
				_ = o.endTerm(each) // What fails is tried again.
			}
		}
	}
}

// findLapses reads the contact records last. A term that is as before has then lost its own, which never comes back.
func (o *Owner) findLapses() (map[lapse]time.Duration, error) {
	terms := map[string]engine.Entry{}
	err := engine.Visit(o.ctx, o.Keys.Engine, engine.Prefix(peer.TermsPrefix), func(term engine.Entry) error {
		terms[strings.TrimPrefix(term.Key, peer.TermsPrefix)] = term
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = engine.Visit(o.ctx, o.Keys.Engine, engine.Prefix(peer.Prefix), func(contact engine.Entry) error {
		delete(terms, strings.TrimPrefix(contact.Key, peer.Prefix))
		return nil
	})
	lengths := map[lapse]time.Duration{}
	for _, entry := range terms {
		term, damage := engine.Decode[peer.Term](entry)
		if damage == nil {
			lengths[lapse{entry.Key, entry.Revision}] = time.Duration(term.Seconds) * time.Second
		}
	}
	return lengths, err
}

// endTerm leaves the term of a later lease alone.
func (o *Owner) endTerm(ended lapse) error {
	return o.Keys.Engine.Update(o.ctx, func(tx *engine.Tx) error {
		if tx.Get(ended.key).Revision == ended.revision {
			tx.Delete(ended.key)
		}
		return nil
	})
}
