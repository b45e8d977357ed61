//go:build !steppedclock

package app

import "github.com/nextid-project/nextid/internal/clock"

// machine reads the real clocks.
func machine() clock.Machine { return clock.Machine{} }
