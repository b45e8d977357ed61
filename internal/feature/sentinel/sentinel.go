// Package sentinel answers as Redis Sentinel does, so that stock clients find a ready server by themselves.
//
// Any server takes any command, so nothing here bears on safety: the sentinels need no quorum, and two that
// disagree do no harm. Each asks the other servers how they are, and does not rely on the store, which
// may be the very thing that has failed.
package sentinel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	probePeriod = 200 * time.Millisecond
	// A server is down after two probes have failed. One may fail only because this process was paused.
	// Both must end before a client has timed out twice, or it is sent back to the same server.
	probeTimeout = 350 * time.Millisecond
	// A probe of a server that is down must also connect, perhaps from afar.
	connectTimeout = 3 * time.Second
	// noticeTime is ample for the other sentinels to learn of a change in this server's health.
	noticeTime = time.Second
	// pollPeriod is how often a start or a stop looks at what it waits for.
	pollPeriod = 10 * time.Millisecond
)

// ErrAbsent is the outcome of a Probe of a server that has no sentinel.
var ErrAbsent = errors.New("it has no sentinel-port")

// A Probe sends StatusCommand to another server.
type Probe func(context.Context) (reply string, err error)

// Options set up a Sentinel.
type Options struct {
	// Name is the master's, as clients ask for it.
	Name    string
	Address Address
	// HasAnyHost says to give a client, in place of the Address's host, the one at which it reached the sentinel.
	HasAnyHost   bool
	SentinelPort string
	Health       func() Health
	// TurnAway closes the clients' connections to this server, since some ask a sentinel only when they connect.
	TurnAway func()
	// Broker has the sentinel port's subscribers.
	Broker *pubsub.Broker
	Logger *slog.Logger
}

// A Sentinel names a master.
type Sentinel struct {
	Options
	started time.Time

	mu        sync.Mutex
	others    []*status // a server that has not answered has no Name
	choice    choice
	isReady   bool // the choice names a ready server
	isStarted bool
	isLeaving bool
	switches  uint64
	// unfitSince is when clients would first have been better off elsewhere, or zero.
	unfitSince    time.Time
	hasTurnedAway bool
}

// New returns a Sentinel that names no master until Start.
func New(options Options) *Sentinel { return &Sentinel{Options: options, started: time.Now()} }

// Start makes the first choice, after giving the servers that it has met a moment to say theirs.
func (s *Sentinel) Start() (stop func()) {
	s.await(probeTimeout, func(other *status) bool { return other.Name != "" })
	s.update(func() { s.isStarted = true })
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for syncx.Sleep(ctx, probePeriod) {
			s.update(func() {})
		}
	})
	return func() {
		cancel()
		ticking.Wait()
	}
}

// Leave comes before a clean stop. It returns once the sentinels name another server, and the clients are sent there.
func (s *Sentinel) Leave() {
	s.update(func() { s.isLeaving = true })
	s.await(noticeTime, func(other *status) bool { return other.Health == Down || other.Choice.Master != s.Address })
	s.update(func() { s.unfitSince = time.Now().Add(-noticeTime) })
}

// await returns once something holds of all the other servers, or after a while.
func (s *Sentinel) await(patience time.Duration, holds func(other *status) bool) {
	isPending := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.ContainsFunc(s.others, func(other *status) bool { return !holds(other) })
	}
	for began := time.Now(); isPending() && time.Since(began) < patience; {
		time.Sleep(pollPeriod)
	}
}

// Meet adds another server. It returns the work to do for as long as that server is a member.
func (s *Sentinel) Meet(address string, probe Probe) (work func(context.Context)) {
	other := new(status)
	s.update(func() { s.others = append(s.others, other) })
	return func(ctx context.Context) {
		if err := s.watch(ctx, other, probe); err != nil {
			s.Logger.Warn("the sentinel will not name a server", "address", address, "reason", err)
		}
		s.update(func() { s.others = slices.DeleteFunc(s.others, func(each *status) bool { return each == other }) })
	}
}

// watch probes a server until the context ends. It fails if the server has no sentinel, or one for another master.
func (s *Sentinel) watch(ctx context.Context, other *status, probe Probe) error {
	for isUp := false; ; {
		heard, err := check(ctx, probe, isUp)
		isUp = err == nil
		switch {
		case errors.Is(err, ErrAbsent):
			return err
		case !isUp:
			s.update(func() { other.Health, other.Choice = Down, choice{} })
		case heard.Name != s.Name:
			return fmt.Errorf("its sentinel-name is %q", heard.Name)
		default:
			s.update(func() { *other = heard })
		}
		if !syncx.Sleep(ctx, probePeriod) {
			return nil
		}
	}
}

// check gives a server that was up two quick tries, and one that was down the time to connect.
func check(ctx context.Context, probe Probe, wasUp bool) (status, error) {
	if !wasUp {
		return ask(ctx, probe, connectTimeout)
	}
	if heard, err := ask(ctx, probe, probeTimeout); err == nil {
		return heard, nil
	}
	return ask(ctx, probe, probeTimeout)
}

func ask(ctx context.Context, probe Probe, timeout time.Duration) (heard status, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := probe(ctx)
	if err == nil {
		err = json.Unmarshal([]byte(reply), &heard)
	}
	return heard, err
}

// A view is what a sentinel knows at one moment.
type view struct {
	self     status
	others   []status // that have ever answered
	isReady  bool
	switches uint64
}

func (s *Sentinel) view() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lockedView()
}

func (s *Sentinel) lockedView() view {
	v := view{isReady: s.isReady, switches: s.switches, self: status{
		Name: s.Name, Address: s.Address, SentinelPort: s.SentinelPort,
		Started: s.started.UnixMilli(), Choice: s.choice,
	}}
	if !s.isLeaving {
		v.self.Health = s.Health()
	}
	for _, other := range s.others {
		if other.Name != "" {
			v.others = append(v.others, *other)
		}
	}
	return v
}

// update makes a change, and acts on how things then stand.
func (s *Sentinel) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if !s.isStarted {
		return
	}
	v := s.lockedView()
	next, isReady := choose(v.self, v.others)
	s.announce(next.Master, isReady)
	s.choice, s.isReady = next, isReady
	s.turnAwayIfUnfit(v)
}

// announce tells the subscribers of a new choice. The caller holds mu. Any change starts with +sdown, since that is
// all that node-redis hears.
func (s *Sentinel) announce(master Address, isReady bool) {
	old := s.choice.Master
	if isReady == s.isReady && master == old {
		return
	}
	if s.isReady {
		s.publish("+sdown", "master %s %s %s", s.Name, old.Host, old.Port)
	}
	if !isReady {
		s.Logger.Warn("the sentinel names no master, since no server is ready")
		return
	}
	if master != old && old != (Address{}) {
		s.switches++
		s.publish("+switch-master", "%s %s %s %s %s", s.Name, old.Host, old.Port, master.Host, master.Port)
	}
	if !s.isReady {
		s.publish("-sdown", "master %s %s %s", s.Name, master.Host, master.Port)
	}
	s.Logger.Info("the sentinel names a master", "name", s.Name, "address", master.String())
}

func (s *Sentinel) publish(event, format string, args ...any) {
	s.Broker.Publish(pubsub.Message{Channel: []byte(event), Payload: fmt.Appendf(nil, format, args...)})
}

// turnAwayIfUnfit closes the clients' connections if they would be better off elsewhere. It does so once for each
// such spell, after the others have had time to name another server. The caller holds mu.
func (s *Sentinel) turnAwayIfUnfit(v view) {
	// A server that is down and hears nobody may be cut off, while its clients can reach the others.
	isBetter := func(other status) bool { return other.Health > v.self.Health || v.self.Health == Down }
	switch {
	case !slices.ContainsFunc(v.others, isBetter):
		s.unfitSince, s.hasTurnedAway = time.Time{}, false
	case s.unfitSince.IsZero():
		s.unfitSince = time.Now()
	case !s.hasTurnedAway && time.Since(s.unfitSince) >= noticeTime:
		s.hasTurnedAway = true
		s.Logger.Info("closing the clients' connections, so that they ask a sentinel again")
		s.TurnAway()
	}
}
