//go:build !linux

package clock

func bootID() string { return "" }
func uptime() Time   { return 0 }
