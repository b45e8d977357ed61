package member

import (
	"context"
	"strings"

	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// warnOfKnownFaults asks every endpoint, since the members of one etcd may differ.
func (m *Member) warnOfKnownFaults(ctx context.Context) {
	for _, endpoint := range m.Etcd.Endpoints {
		version, err := m.client.Version(ctx, endpoint)
		if err != nil {
			m.Logger.Debug("cannot learn etcd's version", "endpoint", endpoint, "error", err)
			continue
		}
		faults, mendedIn := etcd.KnownFaults(version)
		if len(faults) > 0 {
			m.Logger.Warn("this version of etcd has known faults; upgrade it to "+mendedIn+" or a later patch",
				"endpoint", endpoint, "version", version, "faults", strings.Join(faults, "; "))
		}
	}
}
