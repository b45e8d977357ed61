package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func readProjectFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(testkit.Root(), name))
	testkit.Must(t, err)
	return string(text)
}

// codeBlock is a page's first in a language.
func codeBlock(t *testing.T, page, language string) string {
	_, rest, found := strings.Cut(readProjectFile(t, page), "```"+language+"\n")
	if !found {
		t.Fatalf("%s has no %s", page, language)
	}
	code, _, _ := strings.Cut(rest, "```")
	return code
}
