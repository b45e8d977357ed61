package app

import "github.com/nextid-project/nextid/internal/clock"

// machine reads the real clocks, except in the build that tests use.
var machine clock.Machine
