package conf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const testSecret = "--cluster-secret=0123456789abcdef"

func TestClusterListHasOneSpelling(t *testing.T) {
	for _, list := range []string{"a:7379,b:7380,[::1]:7379", " B:07380 ; A,\t[0:0::1], ", "::1 a b:7380"} {
		config, err := Load([]string{"--cluster", list, "--cluster-addr", "B", testSecret}, nil)
		if err != nil {
			t.Fatalf("%q: %v", list, err)
		}
		if got := fmt.Sprint(config.Cluster.List, config.Cluster.Addr); got != "[[::1]:7379 a:7379 b:7380]b:7380" {
			t.Errorf("%q gives %s", list, got)
		}
		if strings.Contains(fmt.Sprint(config.Shown), "0123456789abcdef") {
			t.Error("the secret is shown")
		}
	}
}

func TestClusterSettingsThatAreRefused(t *testing.T) {
	for line, says := range map[string]string{
		"--cluster=a,b,c":                                      "needs a secret",
		"--cluster=a,b,c --cluster-secret=short":               "at least 16 characters",
		"--cluster=a,b " + testSecret:                          "from 3 to 64",
		"--cluster= " + testSecret:                             "from 3 to 64",
		"--cluster=a,b,A:7379 " + testSecret:                   "a:7379 twice",
		"--cluster=a,b,redis://u:pw@c " + testSecret:           "no scheme or user",
		"--cluster=a,b,0.0.0.0 " + testSecret:                  "can reach",
		"--cluster=a,b,c:0 " + testSecret:                      "can reach",
		"--cluster=a:1,a:2,a:3 --cluster-addr=a " + testSecret: "give the port too",
		"--cluster=a,b,c --cluster-bind=a " + testSecret:       "cluster-bind must be",
		"--cluster=a,b,c --etcd-user=u " + testSecret:          "the secret is enough",
		testSecret:         "cluster is not set",
		"--cluster-addr=a": "cluster is not set",
	} {
		if _, err := Load(strings.Fields(line), nil); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v; want %q", line, err, says)
		}
	}
}

func TestEmptySecretFileIsCalledEmpty(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte("\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, says := range map[string]string{
		"--cluster=a,b,c --cluster-secret-file": "cluster-secret-file: " + file + " is empty; copy the secret",
		"--requirepass-file":                    "requirepass-file: " + file + " is empty",
	} {
		_, err := Load(append(strings.Fields(flags), file), nil)
		if !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v; want %q", err, says)
		}
	}
}

func FuzzClusterList(f *testing.F) {
	f.Add("a:7379, B;[::ffff:10.0.0.1]:080")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := parseClusterList(text)
		if err != nil {
			return
		}
		again, err := parseClusterList(strings.Join(list, ","))
		if err != nil || !slices.Equal(list, again) {
			t.Errorf("%q gives %q, and that gives %q, %v", text, list, again, err)
		}
	})
}
