package conf

import (
	"fmt"
	"net"
	"strings"
	"time"
)

// Links is the settings of short links.
type Links struct {
	Addr string // empty if off
	// BaseURL is empty if neither it nor Addr is set.
	BaseURL string
	// Schemes are in lower case.
	Schemes []string
	// Stale is how long a cached link may be used while its store does not answer.
	Stale time.Duration
}

func (s *settings) declareLinks() {
	s.add("link-addr", "off", "where to redirect browsers that open short links, such as :8080",
		text(&s.Links.Addr, "host:port"))
	s.add("link-base-url", "", "how short URLs begin, such as https://sho.rt (default: http:// and link-addr)",
		text(&s.Links.BaseURL, "url"))
	s.add("link-schemes", "", "the schemes that links may lead to besides http and https, such as mailto,tel",
		text(&s.linkSchemes, "names"))
	s.add("link-stale", "5s",
		"how long after it was last read a cached link may redirect, while etcd or PostgreSQL does not answer",
		duration(&s.Links.Stale, 5*time.Second, 7*24*time.Hour))
}

func (s *settings) finishLinks() error {
	l := &s.Links
	separators := strings.NewReplacer(",", " ", ":", " ", "/", " ")
	l.Schemes = strings.Fields(separators.Replace(strings.ToLower(s.linkSchemes)))
	if isOff(l.Addr) {
		l.Addr = ""
		return nil
	}
	host, port, err := net.SplitHostPort(l.Addr)
	if err != nil || !isPort(port) {
		return fmt.Errorf("link-addr must be off, or have a port, as in :8080 or 127.0.0.1:8080; %.80q does not",
			l.Addr)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	if l.BaseURL == "" {
		s.flags.Lookup("link-base-url").Changed = false // An empty value asks for the default.
		l.BaseURL = "http://" + strings.TrimSuffix(net.JoinHostPort(host, port), ":80")
	}
	return nil
}
