package conf

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strings"
)

const defaultSentinelName = "nextid"

// sentinelName leaves out what would break an announcement or a line of INFO.
var sentinelName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,128}$`)

// Sentinel is the settings of the sentinel port, which is off if Port is 0.
type Sentinel struct {
	Port int
	Name string
	// AnnouncedHost and AnnouncedPort, where they are set, are what clients are told of this server.
	AnnouncedHost, AnnouncedPort string
}

func (s *settings) declareSentinel() {
	s.add("sentinel-port", "0",
		"the port that answers as Redis Sentinel, with TLS if there is a tls-port; 0 turns it off",
		integer(&s.Sentinel.Port, 0, math.MaxUint16))
	s.add("sentinel-name", defaultSentinelName, "the master's name, which clients ask the sentinel for",
		text(&s.Sentinel.Name, "name"))
	s.add("sentinel-announce", "", "where sentinels tell clients to reach this server (default: its own address)",
		text(&s.sentinelAnnounce, "host:port"))
}

func (s *settings) finishSentinel() error {
	sentinel, announce := &s.Sentinel, s.sentinelAnnounce
	host, port, noPort := net.SplitHostPort(announce)
	if noPort != nil {
		host = strings.Trim(announce, "[]")
	}
	sentinel.AnnouncedHost, sentinel.AnnouncedPort = host, port
	switch {
	case sentinel.Port == 0 && (sentinel.Name != defaultSentinelName || announce != ""):
		return errors.New("sentinel-name and sentinel-announce need a sentinel-port")
	case sentinel.Port == 0:
		return nil
	case sentinel.Port == s.Port || sentinel.Port == s.TLS.Port:
		return fmt.Errorf("sentinel-port needs a port of its own, such as 26379; %d is for commands", sentinel.Port)
	case s.Port == 0 && s.TLS.Port == 0:
		return errors.New("sentinel-port needs a port or a tls-port to send clients to")
	case !sentinelName.MatchString(sentinel.Name):
		return fmt.Errorf("sentinel-name takes 1 to 128 letters, digits, dots, dashes and underscores, not %.80q",
			sentinel.Name)
	case noPort == nil && !isPort(port) || !isHost(host) || net.ParseIP(host).IsUnspecified():
		return fmt.Errorf("sentinel-announce must be a host, or a host and port, that clients can reach, not %.80q",
			announce)
	}
	return nil
}
