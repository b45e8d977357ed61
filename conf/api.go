package conf

import (
	"errors"
	"fmt"
	"net"
)

func (s *settings) declareAPI() {
	s.add("api-addr", "off", "where to serve the HTTP API, such as 127.0.0.1:8379", text(&s.APIAddr, "host:port"))
	s.add("api-tls", "", "whether the HTTP API uses the certificates of tls-port (default: yes if there is a tls-port)",
		yesNo(&s.APITLS))
}

func (s *settings) finishAPI() error {
	if !s.flags.Changed("api-tls") {
		s.APITLS = s.TLS.Port != 0
	}
	if isOff(s.APIAddr) {
		s.APIAddr = ""
		return nil
	}
	if _, port, err := net.SplitHostPort(s.APIAddr); err != nil || !isPort(port) {
		return fmt.Errorf("api-addr must be off, or have a port, as in :8379 or 127.0.0.1:8379; %.80q does not",
			s.APIAddr)
	}
	if s.APITLS && s.TLS.Port == 0 {
		return errors.New("api-tls needs tls-port, with its certificate")
	}
	return nil
}
