//go:build unix

package faults

import (
	"os"
	"strings"
	"time"
)

// leapForward puts the clock ten years ahead for two seconds, and then where it was. IDs must not follow.
func (s *server) leapForward() {
	const year = 365 * 24 * time.Hour
	text, _ := os.ReadFile(s.clockFile) // With no file, the offset is 0.
	offset, _ := time.ParseDuration(strings.TrimSpace(string(text)))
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
