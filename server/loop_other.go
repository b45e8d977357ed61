//go:build !linux

package server

import "net"

// loop exists only on Linux. Elsewhere every connection is a stream.
type loop struct{}

func startLoops(Options) ([]*loop, error) { return nil, nil }

func (*loop) adopt(*session, net.Conn) bool { return false }
func (*loop) stop()                         {}
