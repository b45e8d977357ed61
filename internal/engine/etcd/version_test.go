package etcd

import (
	"testing"

	"go.etcd.io/etcd/api/v3/version"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestKnownFaults(t *testing.T) {
	t.Parallel()
	for running, want := range map[string]struct {
		faults   int
		mendedIn string
	}{
		"3.3.27": {2, "3.4.42"}, "3.4.16": {2, "3.4.42"}, "3.4.31": {1, "3.4.42"}, "3.4.42": {},
		"3.5.12": {2, "3.5.28"}, "3.5.27": {1, "3.5.28"}, "3.5.28": {},
		"3.6.0-rc.1": {1, "3.6.9"}, "3.6.5": {1, "3.6.9"}, "3.6.9": {}, "3.6.10": {},
		"3.7.0": {}, "4.0.0": {}, "": {}, "unknown": {},
	} {
		if faults, mendedIn := KnownFaults(running); len(faults) != want.faults || mendedIn != want.mendedIn {
			t.Errorf("%q has %q, mended in %q; want %v", running, faults, mendedIn, want)
		}
	}
}

func TestVersionNeedsNoAdministrator(t *testing.T) {
	t.Parallel()
	client, _ := startWithLogin(t)
	got, err := client.Version(t.Context(), client.options.Endpoints[0])
	testkit.Must(t, err)
	testkit.Equal(t, got, version.Version)
}
