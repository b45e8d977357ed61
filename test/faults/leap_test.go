//go:build unix

package faults

import "time"

// leapForward puts the clock ten years ahead for two seconds, and then where it was. IDs must not follow.
func (s *server) leapForward() {
	const year = 365 * 24 * time.Hour
	offset := s.clock.Offset()
	s.setClock(10 * year)
	time.Sleep(2 * time.Second)
	meanwhile := s.idTime()
	s.setClock(offset)
	for _, dated := range []time.Time{meanwhile, s.idTime()} {
		if time.Until(dated) > year {
			s.t.Errorf("after a short leap of the clock, an ID is dated %v", dated)
		}
	}
}
