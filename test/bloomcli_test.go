package test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func (n *node) bloom(code int, says string, args ...string) {
	n.t.Helper()
	n.exits(code, says, append([]string{"bloom", "--server", "redis://:secret@" + n.address()}, args...)...)
}

func TestBloomImportAndExport(t *testing.T) {
	t.Parallel()
	n, all := startNode(t, "--requirepass", "secret"), items("item", 5000)
	c, dir := n.dial(), t.TempDir()
	c.Script("AUTH secret -> +OK\nBF.RESERVE large 0.01 10000000 HASH GUAVA -> +OK") // That is three chunks.
	addAll(c, "large", all)
	addAll(c, "grown", all)
	file, guavaFile := filepath.Join(dir, "grown.bf"), filepath.Join(dir, "large.bin")

	n.bloom(0, "100%", "export", "grown", file)
	n.bloom(0, "100%", "import", "from-file", file)
	n.bloom(0, "100%", "export", "large", guavaFile, "--guava")
	n.bloom(0, "100%", "import", "from-guava", guavaFile)
	n.bloom(0, "100%", "import", "pulled", "--from", "redis://:secret@"+n.address(), "--from-key", "large")
	for _, key := range []string{"from-file", "from-guava", "pulled"} {
		hasAll(t, c, key, all)
	}
	written, err := os.ReadFile(guavaFile)
	if err != nil || string(written) != c.Do("BF.EXPORT", "large").Text ||
		(c.Int("BF.CARD", "from-guava")+50)/100 != 50 {
		t.Errorf("the Guava file differs from BF.EXPORT, or its count is off: %v", err)
	}

	n.bloom(1, "already holds a filter", "import", "grown", file)
	n.bloom(1, "not found", "export", "none", file)
	n.bloom(1, "Guava reads one", "export", "grown", file, "--guava")
	n.bloom(1, "not a whole Guava filter", "import", "k", tempFile(t, string(written[:100])))
	n.bloom(2, "expected export KEY FILE", "export", "grown")
	n.bloom(0, "--from-key", "--help")
	n.exits(1, "NOAUTH", "bloom", "export", "grown", file, "--server", n.address())

	exported, err := os.ReadFile(file) // The failed exports must have left it alone.
	testkit.Must(t, err)
	flipped := slices.Clone(exported)
	flipped[len(flipped)-100] ^= 1
	cutShort := tempFile(t, string(exported[:len(exported)-1]))
	n.bloom(1, "the file is cut short; the key is partly loaded", "import", "k", cutShort)
	n.bloom(1, "the file is damaged", "import", "k", tempFile(t, string(flipped)))
	c.Script("BF.EXISTS k item1 -> -ERR the filter is only partly loaded…")
	n.bloom(0, "100%", "import", "k", file)
	hasAll(t, c, "k", all)
}
