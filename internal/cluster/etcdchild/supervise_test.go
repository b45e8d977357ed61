package etcdchild

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{Argument}) {
		fmt.Fprintln(os.Stderr, Serve())
		os.Exit(1)
	}
	m.Run()
}

// startedPIDs is a log that passes on the process IDs in it.
type startedPIDs chan int

func (pids startedPIDs) Write(line []byte) (int, error) {
	var pid int
	_, text, _ := strings.Cut(string(line), " pid=")
	if _, err := fmt.Sscan(text, &pid); err == nil {
		pids <- pid
	}
	return len(line), nil
}

func TestMemberThatHasLostItsLogNeverStartsAfresh(t *testing.T) {
	pids := make(startedPIDs, 100)
	spec := Spec{
		Dir: t.TempDir(), Address: "127.0.0.1:1", Cluster: "test", Secret: "secret", Bootstrap: Bootstrap{Founds: true},
	}
	s := Supervise(spec, slog.New(slog.NewTextHandler(pids, nil)), func(Report) {})
	defer s.Stop()
	testkit.Eventually(t, "it serves", func() bool { return s.Report().Serves })
	testkit.Equal(t, HasLog(spec.Dir), true)

	testkit.Must(t, os.RemoveAll(filepath.Join(spec.Dir, "member")))
	first, err := os.FindProcess(<-pids)
	testkit.Must(t, err)
	testkit.Must(t, first.Kill())
	<-pids
	testkit.Eventually(t, "it has failed for good, or serves", func() bool {
		return s.Failure() != nil || s.Report().Serves
	})
	if err := s.Failure(); !strings.Contains(fmt.Sprint(err), "cannot fetch cluster info") || HasLog(spec.Dir) {
		t.Errorf("it reports %+v, and %v", s.Report(), err)
	}
}
