// Package zones finds time zones, in the same data on every server.
package zones

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"
)

var (
	zoneName  = regexp.MustCompile(`^[\w+-]{1,32}(/[\w+-]{1,32}){0,2}$`)
	wordStart = regexp.MustCompile(`(^|[/_-])[a-z]`)
)

// A zoneSource finds a zone by its exact name.
type zoneSource func(name string) (*time.Location, error)

// Find finds a zone by its IANA name. Most work in any letter case.
func Find(name string) (*time.Location, error) { return findZone(name, time.LoadLocation) }

// Load reads the binary's zone data ahead of its first use. If that fails, Find uses the machine's.
func Load() error {
	_, err := embeddedZones()
	return err
}

// findZone prefers the binary's data, since a machine's may be years old.
// Servers that disagree about a zone would fire a tick twice, or not at all.
func findZone(name string, machine zoneSource) (*time.Location, error) {
	name = strings.TrimSpace(name)
	sources := []zoneSource{embeddedZone, machine}
	if name == "UTC" || os.Getenv("ZONEINFO") != "" { // The one needs no data, and the other is the operator's choice.
		sources = sources[1:]
	}
	titled := wordStart.ReplaceAllStringFunc(strings.ToLower(name), strings.ToUpper)
	spellings := []string{name, titled, strings.ToUpper(name)}
	for _, load := range sources {
		for _, spelling := range spellings {
			// The machine's own zone could differ between a cluster's servers.
			if !zoneName.MatchString(spelling) || strings.HasPrefix(strings.ToLower(spelling), "local") {
				continue
			}
			zone, err := load(spelling)
			if err == nil {
				return zone, nil
			}
		}
	}
	return nil, fmt.Errorf("unknown zone %.64q; give a name such as Europe/Berlin", name)
}

func embeddedZone(name string) (*time.Location, error) {
	zones, err := embeddedZones()
	if err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(zones, name)
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(name, data)
}
