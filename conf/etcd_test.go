package conf

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestEtcdAddressesAsPeopleWriteThem(t *testing.T) {
	for written, want := range map[string]string{
		"a:1,b:2":                  "[a:1 b:2] false",
		" A:1 , b ,":               "[a:1 b:2379] false",
		"http://a:1/ http://[::1]": "[a:1 [::1]:2379] false",
		"HTTPS://a:1,b:2":          "[a:1 b:2] true",
	} {
		c := load(t, "--etcd-prefix ids", "NEXTID_ETCD="+written)
		got := fmt.Sprint(c.Etcd.Endpoints, c.Etcd.TLS)
		if got != want || c.Etcd.Prefix != "ids/" || c.Generator.Window != 32*time.Second {
			t.Errorf("%q gives %s, and %+v", written, got, c)
		}
	}
}

func TestClusterMistakesAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--etcd=":                                           "etcd is empty",
		"--etcd http://me:s3cret@a:1":                       "with no user or path",
		"--etcd a:0":                                        "a list of host:port",
		"--etcd http://a --etcd-ca-cert-file ca":            "TLS is asked for too",
		"--etcd a --etcd-user me":                           "go together",
		"--etcd a --etcd-cert-file c":                       "go together",
		"--etcd a --advertise 0.0.0.0:6379":                 "that the other servers can reach",
		"--etcd a --ceiling-window 9s":                      "etcd-grace sets the ceiling window",
		"--etcd a --port 0 --unixsocket s":                  "needs a port",
		"--etcd-prefix /ids":                                "etcd is not set",
		"--etcd a --etcd-prefix " + strings.Repeat("p", 96): "at most 96 bytes",
	} {
		_, err := Load(strings.Fields(args), nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v; want %q", args, err, want)
		}
	}
}
