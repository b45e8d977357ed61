package builtin

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
)

// OwnAddress is the one entry of a list that names this machine.
func OwnAddress(ctx context.Context, list []string) (string, error) {
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return "", fmt.Errorf("cannot list this machine's addresses: %w; give this server's with --cluster-addr", err)
	}
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	own := make([]string, len(list))
	var looking sync.WaitGroup
	for i, address := range list {
		looking.Go(func() {
			if host, _, _ := net.SplitHostPort(address); isThisMachine(ctx, host, interfaces) {
				own[i] = address
			}
		})
	}
	looking.Wait()
	own = slices.DeleteFunc(own, func(address string) bool { return address == "" })
	switch len(own) {
	case 0:
		return "", fmt.Errorf("none of %s is plainly this machine; give this server's address with --cluster-addr",
			strings.Join(list, ", "))
	case 1:
		return own[0], nil
	}
	return "", fmt.Errorf("%s are all on this machine; say which is this server with --cluster-addr",
		strings.Join(own, ", "))
}

func isThisMachine(ctx context.Context, host string, interfaces []net.Addr) bool {
	if name, err := os.Hostname(); err == nil && strings.EqualFold(name, host) {
		return true
	}
	// The name of a machine that has not started may be unknown.
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
	return slices.ContainsFunc(ips, func(ip net.IP) bool {
		return ip.IsLoopback() || slices.ContainsFunc(interfaces, func(own net.Addr) bool {
			network, isIP := own.(*net.IPNet)
			return isIP && network.IP.Equal(ip)
		})
	})
}
