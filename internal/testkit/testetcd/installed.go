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

// StartInstalled runs the etcd that is on the PATH until the test ends, and returns its address.
func StartInstalled(t testing.TB) string {
	t.Helper()
	if _, err := exec.LookPath("etcd"); err != nil {
		testkit.Lacks(t, "etcd")
	}
	process, address, err := Launch(t.TempDir())
	testkit.Must(t, err)
	t.Cleanup(process.Kill)
	return address
}

// Launch runs the etcd that is on the PATH, and returns once it is healthy.
func Launch(dir string, flags ...string) (process *harness.Process, address string, err error) {
	address = harness.Loopback(harness.FreePort())
	peer := "http://" + harness.Loopback(harness.FreePort())
	process, err = harness.Start(nil, "etcd", append(flags, "--data-dir", dir,
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)...)
	for began := time.Now(); err == nil && !IsHealthy(address); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > testkit.Patience {
			process.Kill()
			err = fmt.Errorf("etcd did not start:\n%s", process.Output())
		}
	}
	return process, address, err
}

// IsHealthy asks a member whether it has a leader and answers reads.
func IsHealthy(address string) bool {
	response, err := (&http.Client{Timeout: testkit.Patience / 30}).Get("http://" + address + "/health")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
