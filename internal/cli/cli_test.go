package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyTheBrokenFlagIsNamed(t *testing.T) {
	for _, line := range []string{
		"work --concurrency 1001", "work --lease 1ms", "work --timeout -1s", "lock --ttl 1ms", "lock --wait -1s",
	} {
		words := strings.Fields(line)
		got := strings.ReplaceAll(fmt.Sprint(Run(t.Context(), words)), "--help", "")
		if !strings.Contains(got, words[1]) || strings.Count(got, "--") != 1 {
			t.Errorf("%s: got %s", line, got)
		}
	}
}
