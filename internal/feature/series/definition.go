package series

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/series/ff1"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/zones"
)

const (
	// keptPeriods is how many earlier periods keep their counts, for a clock that steps back.
	keptPeriods = 7
	// mostCached bounds memory. Beyond it a series still works, with a transaction now and then.
	mostCached = 20_000
)

// A definition is the record of a series.
type definition struct {
	// These never change.
	Template  string `json:"template"`
	Zone      string `json:"zone"`
	Start     int64  `json:"start"`
	IsLedger  bool   `json:"ledger,omitempty"`
	CreatedMs int64  `json:"created_ms"`
	// Secret is the key of the permutation, and tells this series from any other of the same name.
	Secret []byte `json:"secret"`

	// Periods are those that have counts, in order. Those before Oldest have lost theirs, and give no more numbers.
	// A ledger loses none, and lists none.
	Periods []period `json:"periods,omitempty"`
	Oldest  period   `json:"oldest,omitempty"`

	Restores []restore `json:"restores,omitempty"`
	// IsSuspended is set for a ledger from a restore until SERIES.RESUME.
	IsSuspended bool `json:"suspended,omitempty"`
}

// A series is a definition that is ready for use. It does not change.
type series struct {
	definition
	stored   []byte // the record, by which a transaction knows it again
	template *template
	pattern  func() *regexp.Regexp
	zone     *time.Location
	cipher   *ff1.Cipher // nil unless the count is permuted
	size     uint64      // of the count's field
	settings ranges.Settings
	lastRead atomic.Pointer[reading]
}

// A reading spares all but one request in a second the zone's arithmetic.
type reading struct {
	unix   int64
	period period
}

func compile(d definition) (s *series, err error) {
	s = &series{definition: d}
	s.template, err = parseTemplate(d.Template)
	if err != nil {
		return nil, err
	}
	s.zone, err = zones.Find(d.Zone)
	if err != nil {
		return nil, err
	}
	field, size := s.template.count, s.template.size()
	s.Template, s.Zone = s.template.String(), s.zone.String()
	s.size, s.pattern = uint64(size), sync.OnceValue(s.template.pattern)
	s.settings = ranges.Settings{Start: d.Start, Step: 1, Max: size - 1}
	if field.isPermuted {
		if d.Start > 0 { // The last count takes the place of 0, so that every text is used.
			s.settings.Max = size
		}
		s.cipher, err = ff1.New(d.Secret, len(field.digits), field.width)
	}
	if d.Start < 0 || d.Start > s.settings.Max {
		return nil, fmt.Errorf("START %d does not fit in %v", d.Start, field)
	}
	return s, err
}

// load compiles a record, which exists.
func load(entry engine.Entry) (*series, error) {
	d, err := engine.Decode[definition](entry)
	if err != nil {
		return nil, err
	}
	s, err := compile(d)
	if err != nil {
		return nil, fmt.Errorf("the record %.80q cannot be used: %w", entry.Key, err)
	}
	s.stored = bytes.Clone(entry.Value)
	return s, nil
}

// find reads a series, and compiles it unless the cache has it. It gives nil if there is no such series.
func (all *Series) find(tx *engine.Tx, name []byte) (*series, error) {
	if len(name) > maxName {
		return nil, errName
	}
	record, cached := tx.Get(definitionKey(name)), all.cache.get(name)
	switch {
	case cached != nil && (tx.IsPrefetch() && !record.Exists() || bytes.Equal(cached.stored, record.Value)):
		return cached, nil // In a prefetch it leads to the keys that will be needed.
	case !record.Exists():
		return nil, nil
	}
	return load(record)
}

func (all *Series) mustFind(tx *engine.Tx, name []byte) (*series, error) {
	s, err := all.find(tx, name)
	if s == nil && err == nil {
		err = command.Errorf("no such series; make it with SERIES.CREATE")
	}
	return s, err
}

// periodAt is the period for numbers that are given at a time. If the clock
// is behind all that have counts, it is the oldest of those, since a step back must refuse no number.
func (s *series) periodAt(now time.Time) period {
	if s.template.unit == never {
		return 0
	}
	last := s.lastRead.Load()
	if last == nil || last.unix != now.Unix() {
		last = &reading{now.Unix(), max(s.template.unit.at(now.In(s.zone)), s.Oldest, firstPeriod)}
		s.lastRead.Store(last)
	}
	return last.period
}

// withPeriod is the definition once a period has a count. The oldest periods go only as newer ones are used,
// and those after this one are not counted. So a clock that leaps ahead and returns finds today's counts.
func (s *series) withPeriod(p period) (d definition, hasChanged bool) {
	at, isListed := slices.BinarySearch(s.Periods, p)
	if isListed || s.IsLedger || s.template.unit == never {
		return d, false
	}
	d = s.definition
	d.Periods = slices.Insert(slices.Clone(d.Periods), at, p)
	if dropped := at - keptPeriods; dropped > 0 {
		d.Oldest, d.Periods = s.template.unit.after(d.Periods[dropped-1], 1), d.Periods[dropped:]
	}
	return d, true
}

// checkScope takes nil for a request with no scope.
func (s *series) checkScope(scope []byte) error {
	switch {
	case scope == nil && s.template.hasScope:
		return command.Errorf("the template has {SCOPE}, so the request needs SCOPE")
	case scope == nil:
		return nil
	case !s.template.hasScope:
		return command.Errorf("the template has no {SCOPE}, so a SCOPE of its own would repeat other scopes' numbers")
	case len(scope) == 0 || len(scope) > maxScope || !isPlainText(string(scope)):
		return command.Errorf("a SCOPE must be 1 to %d bytes of printable UTF-8, with no blank at either end", maxScope)
	}
	return nil
}

// A cache has the series that have given numbers through this server, as they were committed.
type cache struct {
	mu     sync.RWMutex
	byName map[string]*series
}

func (c *cache) get(name []byte) *series {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byName[string(name)]
}

func (c *cache) put(name string, s *series) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.byName {
		if len(c.byName) < mostCached {
			break
		}
		delete(c.byName, other)
	}
	c.byName[name] = s
}

func (c *cache) remove(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byName, name)
}
