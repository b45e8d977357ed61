package app

import (
	"io"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestMemoryBudgetsDeriveFromOneLimit(t *testing.T) {
	t.Parallel()
	const mib, gib = 1 << 20, 1 << 30
	inOneGiB := memoryBudgets{gib, 512 * mib, 128 * mib, 128 * mib, 16 * mib, 32 * mib}
	for _, c := range []struct {
		flags     string
		available int64
		want      memoryBudgets
	}{
		{"", gib, inOneGiB},
		{"--memory-limit 1gb", 64 * gib, inOneGiB},
		{"--memory-limit 2gb", gib, inOneGiB},
		{"", 256 * mib, memoryBudgets{256 * mib, 128 * mib, 16 * mib, 16 * mib, 2 * mib, 4 * mib}},
		{"", 64 * gib, memoryBudgets{64 * gib, 32 * gib, 8 * gib, 512 * mib, 24 * mib, 32 * mib}},
		{
			"--maxmemory 0 --key-memory 1mb --client-buffers 512mb", gib,
			memoryBudgets{gib, gib, mib, 512 * mib, 16 * mib, 32 * mib},
		},
	} {
		config, err := conf.Load(strings.Fields(c.flags), nil)
		testkit.Must(t, err)
		testkit.Equal(t, newApp(config, io.Discard).divideMemory(c.available), c.want)
	}
}
