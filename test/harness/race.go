//go:build race

package harness

// RaceFlags give a build the race detector if the tests have it.
var RaceFlags = []string{"-race"}
