package testetcd

import (
	"net/http"
	"os/exec"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// StartInstalled runs the etcd that is on the PATH until the test ends, and returns its address.
func StartInstalled(t testing.TB) string {
	t.Helper()
	if _, err := exec.LookPath("etcd"); err != nil {
		testkit.Lacks(t, "etcd")
	}
	address := harness.Loopback(harness.FreePort())
	peer := "http://" + harness.Loopback(harness.FreePort())
	process, err := harness.Start(nil, "etcd", "--data-dir", t.TempDir(), "--heartbeat-interval", "20", "--election-timeout", "200",
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	testkit.Must(t, err)
	t.Cleanup(process.Kill)
	testkit.Eventually(t, "etcd is healthy", func() bool { return IsHealthy(address) })
	return address
}

// IsHealthy asks a member whether it has a leader and answers reads.
func IsHealthy(address string) bool {
	response, err := (&http.Client{Timeout: testkit.Patience / 30}).Get("http://" + address + "/health")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
