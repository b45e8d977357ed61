package cli

import (
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/feature/series"
)

func TestObjectionOffersACorrectionBeforeForce(t *testing.T) {
	for flag, plan := range map[string]restore.Plan{
		"--series-skip": {Series: series.Effects{Exhausted: []string{"invoices"}}},
		"--past":        {Exhausted: []string{"orders"}},
		"--min-id":      {},
	} {
		objection := objectionTo(plan).Error()
		_, rest, _ := strings.Cut(objection, flag)
		if !strings.Contains(rest, "--force") {
			t.Errorf("%q does not offer %s, and then --force", objection, flag)
		}
	}
}
