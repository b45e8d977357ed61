//go:build !steppedclock

package app

import "time"

// wallClock is nil, which means time.Now.
func wallClock() func() time.Time { return nil }
