//go:build !steppedclock

package app

import "github.com/nextid-project/nextid/internal/clock"

// machine is the real one.
func machine() clock.Machine { return clock.Machine{} }
