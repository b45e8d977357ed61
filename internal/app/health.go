package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/nextid-project/nextid/conf"
)

const healthTimeout = 3 * time.Second

// Health asks the server that has these settings whether it is ready.
func Health(ctx context.Context, config *conf.Config) error {
	if config.HTTPAddr == "" {
		return errors.New("the health check asks /readyz, and http-addr is off")
	}
	host, port, err := net.SplitHostPort(config.HTTPAddr)
	if err != nil {
		return fmt.Errorf("http-addr: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	address := "http://" + net.JoinHostPort(host, port) + "/readyz"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	// A bare Transport, because the default one would obey HTTP_PROXY.
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no answer from %s: %w", request.URL, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // The status says enough without it.
		return fmt.Errorf("not ready (%s): %s", response.Status, strings.TrimSpace(string(reason)))
	}
	return nil
}
