package testetcd

import (
	"fmt"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// Installed is the etcd that is on the PATH, as a cluster of one member.
type Installed struct {
	*harness.Process
	Address string
	flags   []string
}

// NewInstalled sets one up, with its data in dir.
func NewInstalled(dir string, flags ...string) *Installed {
	address, peer := harness.Loopback(harness.FreePort()), "http://"+harness.Loopback(harness.FreePort())
	return &Installed{Address: address, flags: append(flags, "--data-dir", dir,
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)}
}

// StartInstalled runs one until the test ends.
func StartInstalled(t testing.TB) *Installed {
	t.Helper()
	if _, err := exec.LookPath("etcd"); err != nil {
		testkit.Lacks(t, "etcd")
	}
	etcd := NewInstalled(t.TempDir())
	testkit.Must(t, etcd.Start())
	t.Cleanup(func() { etcd.Kill() })
	return etcd
}

// Start returns once it is healthy. It may follow a Kill.
func (e *Installed) Start() (err error) {
	e.Process, err = harness.Start(nil, "etcd", e.flags...)
	for began := time.Now(); err == nil && !IsHealthy(e.Address); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > testkit.Patience {
			e.Kill()
			err = fmt.Errorf("etcd did not start:\n%s", e.Output())
		}
	}
	return err
}

// IsHealthy asks a member whether it has a leader and answers reads.
func IsHealthy(address string) bool {
	response, err := (&http.Client{Timeout: testkit.Patience / 30}).Get("http://" + address + "/health")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
