// Package testkit holds what the tests of several packages share.
package testkit

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	_ "pgregory.net/rapid" // registers the flags that init sets
)

// Property tests repeat exactly, unless -rapid.seed says otherwise.
func init() {
	if err := errors.Join(flag.Set("rapid.seed", "20200101"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
}

// Must stops the test at an error.
func Must(t interface {
	Helper()
	Fatalf(format string, args ...any)
}, err error,
) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// Lacks skips a test that needs something that this machine does not have.
// CI installs everything, so there it is a failure.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI lacks %s", what)
	}
	t.Skipf("needs %s", what)
}

// Long marks a test that takes too long for every run. CI runs it.
func Long(t testing.TB) {
	t.Helper()
	if !runsLong {
		t.Skip("needs -tags long")
	}
}

// Root is the directory that holds go.mod.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// SharedData reads a file of outside test data, which is kept beside the repository.
func SharedData(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(Root(), "..", "shared", "data", name))
	if errors.Is(err, fs.ErrNotExist) {
		Lacks(t, "../shared/data/"+name)
	}
	Must(t, err)
	return data
}

// Equal stops the test unless it has got what it wants.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.300s; want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Is stops the test unless an error matches a target, which may be nil.
func Is(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got the error %v; want %v", err, target)
	}
}

// Background starts a function, and returns where its error will come.
func Background(work func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- work() }()
	return outcome
}
