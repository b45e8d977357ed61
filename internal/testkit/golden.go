package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Generated fails unless a file of the repository holds want. With UPDATE=1 in
// the environment, it writes the file instead.
func Generated(t testing.TB, path, want string) {
	t.Helper()
	full := filepath.Join(Root(), path)
	if os.Getenv("UPDATE") != "" {
		Must(t, os.WriteFile(full, []byte(want), 0o644))
	}
	got, err := os.ReadFile(full)
	Must(t, err)
	if strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Errorf("%s is stale; run go generate ./...", path)
	}
}
