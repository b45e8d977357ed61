package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

// An inspection is what a round reads first.
type inspection struct {
	charter stored[charter]
	floor   floor
	home    stored[Contact]
}

// inspect fails unless the cluster is fit to use. It blocks one whose etcd has lost data.
func (m *Member) inspect(ctx context.Context) (inspection, error) {
	w := m.current().witness
	r, err := m.read(ctx, clientv3.OpGet(charterKey), clientv3.OpGet(floorKey), clientv3.OpGet(homeKey(m.FolderID)),
		clientv3.OpGet(ceilingKey(w.Node)), clientv3.OpGet(folderKey(m.FolderID)))
	if err != nil {
		return inspection{}, err
	}
	seen := inspection{one[charter](r, 0), one[floor](r, 1).value, one[Contact](r, 2)}
	c := seen.charter.value
	lost := w.judge(c, one[ceiling](r, 3).revision)
	if lost == nil && c.era() == last(w.Eras) && m.client.WentBack() {
		lost = lostError("etcd has gone back to an earlier revision, as after a restore")
	}
	if saves := one[int64](r, 4).value; r.err == nil && !m.joined {
		r.err = m.checkStart(w, seen.charter, saves)
	}
	switch {
	case r.err != nil:
		return seen, r.err
	case lost != nil:
		return seen, m.block(ctx, w, lost)
	case !seen.charter.exists():
		if _, err := amend(ctx, etcdstore.New(m.client, nil), m.Generator.Layout, func(*charter) error { return nil }); err != nil {
			return seen, err
		}
		return m.inspect(ctx)
	}
	if err := errors.Join(c.suits(m.Generator.Layout), c.blockage()); err != nil {
		return seen, err
	}
	return seen, m.enterEra(ctx, w, seen.charter)
}

// checkStart refuses a start that is a mistake, and so is no reason to block the cluster.
func (m *Member) checkStart(w witness, c stored[charter], savesInEtcd int64) error {
	if savesInEtcd > w.Saves {
		return errors.New("the data folder is an old copy of one that has been used since, so its filters may lack items; " +
			"use the original, or use a new --dir, and DEL its filters and fill them again")
	}
	if err := w.mistakes(m.Etcd.Prefix, c.value); err != nil || !c.exists() {
		return err
	}
	return c.value.suits(m.Generator.Layout)
}

// block stops every server, and returns an errBlocked even if it cannot tell them yet.
func (m *Member) block(ctx context.Context, w witness, lost error) error {
	m.client.ForgetRevisions()
	// The witness may be the only proof, so it keeps the accusation until there is a repair.
	m.change(func(s *standing) { s.witness.Revision = neverReached })
	s := etcdstore.New(m.client, nil)
	c, err := amend(ctx, s, m.Generator.Layout, func(c *charter) error {
		if c.era() < last(w.Eras) {
			c.LatestSeen = max(c.LatestSeen, last(w.Eras))
		}
		if c.Blocked == "" && (c.era() == last(w.Eras) || w.judge(*c, 0) != nil) { // A repair may just have ended.
			c.Blocked = fmt.Sprintf("at %s, %s found that %v", time.Now().UTC().Format(time.RFC3339), m.Contact.Address, lost)
		}
		return nil
	})
	if err == nil {
		err = raiseFloor(ctx, s, idAt(m.Generator.Layout, w.Ceiling))
	}
	if err != nil || c.Blocked == "" {
		return errors.Join(fmt.Errorf("%w: %w", errBlocked, lost), err)
	}
	return c.blockage()
}

// enterEra starts afresh if the cluster is new to this server, or has been repaired.
func (m *Member) enterEra(ctx context.Context, w witness, c stored[charter]) error {
	if c.value.era() != last(w.Eras) {
		m.endTenure()
		_ = m.stopIssuing(errors.New("the cluster has been repaired, and this server is joining it again"))
		m.enrolled = false
		m.client.ForgetRevisions()
		// The repair may not have heard from this server, whose node ID another can now take.
		if err := raiseFloor(ctx, etcdstore.New(m.client, nil), idAt(m.Generator.Layout, m.lastID)); err != nil {
			return err
		}
		m.change(func(s *standing) {
			s.witness.Prefix, s.witness.Eras, s.witness.Revision = m.Etcd.Prefix, c.value.Eras, 0
		})
	}
	m.change(func(s *standing) { s.charter = c.revision })
	return nil
}
