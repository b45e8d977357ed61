package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// selfSigned makes a certificate for 127.0.0.1 that is its own authority.
func selfSigned(t *testing.T) (pair tls.Certificate, certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.Must(t, err)
	certFile = tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})))
	keyFile = tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	pair, err = tls.LoadX509KeyPair(certFile, keyFile)
	testkit.Must(t, err)
	return pair, certFile, keyFile
}

// trusting makes a certificate the only authority.
func trusting(pair tls.Certificate) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	return roots
}

func TestTLS(t *testing.T) {
	t.Parallel()
	serverPair, certFile, keyFile := selfSigned(t)
	trusted, caFile, _ := selfSigned(t)
	stranger, _, _ := selfSigned(t)
	roots := trusting(serverPair)

	for name, test := range map[string]struct {
		flags    []string
		admitted []bool // with no certificate, a stranger's, and a trusted one
	}{
		"no authority": {nil, []bool{true, true, true}},
		"required":     {[]string{"--tls-ca-cert-file", caFile}, []bool{false, false, true}},
		"optional": {
			[]string{"--tls-ca-cert-file", caFile, "--tls-auth-clients", "optional"}, []bool{true, false, true},
		},
	} {
		port := harness.FreePort()
		flags := []string{"--tls-port", port, "--tls-cert-file", certFile, "--tls-key-file", keyFile}
		n := startNode(t, append(flags, test.flags...)...)
		var admitted []bool
		for _, shown := range []*tls.Certificate{{}, &stranger, &trusted} {
			conn, err := tls.Dial("tcp", harness.Loopback(port), &tls.Config{
				RootCAs:              roots,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil },
			})
			testkit.Must(t, err)
			reply, _ := testkit.Wrap(t, conn).Try("NEXTIDS", "50000")
			admitted = append(admitted, len(reply.Items) == 50000)
		}
		if !slices.Equal(admitted, test.admitted) {
			t.Errorf("%s: admitted %v; want %v", name, admitted, test.admitted)
		}
		if test.flags == nil {
			n.exits(1, "give it as rediss://", "backup", "-", "--server", harness.Loopback(port))
			n.exits(1, "with --cacert", "backup", "-", "--server", "rediss://"+harness.Loopback(port))
		}
		n.stop()
	}
}

func TestPasswordStaysSecret(t *testing.T) {
	n := startNode(t, "--log-level", "debug", "--requirepass-file", tempFile(t, "hunter2\r\n"))
	c := n.dial()
	c.Script(`
		NEXTID         -> -NOAUTH…
		AUTH hunter2x  -> -WRONGPASS…
		AUTH hunter2   -> +OK
		NEXTID         -> $…`)
	_, metrics := n.get("/metrics")
	shown := c.Do("CONFIG", "GET", "*").String() + c.Do("INFO").Text + metrics
	n.stop()
	if strings.Contains(shown+n.Output(), "hunter2") {
		t.Error("the password was shown or logged")
	}
}

func TestUnixSocketSurvivesAKill(t *testing.T) {
	path := filepath.Join(buildDir, "socket") // A test's own folder can have too long a name.
	n := startNode(t, "--unixsocket", path)
	n.Kill()
	n.start()
	conn, err := net.Dial("unix", path)
	testkit.Must(t, err)
	testkit.Wrap(t, conn).Int("NEXTID")
	newNode(t, "--unixsocket", path).refusesToStart("choose another with --unixsocket")
}

func TestNoCommandRunsWithoutThePassword(t *testing.T) {
	t.Parallel()
	n := newCluster(t, "--requirepass", "secret").start()
	admin := n.dial()
	admin.Script("AUTH secret -> +OK")
	commands := admin.Do("COMMAND").Items
	if len(commands) == 0 {
		t.Fatal("COMMAND lists nothing")
	}
	for i := 0; i < len(commands); i++ {
		name, arity := commands[i].Items[0].Text, commands[i].Items[1].Text
		commands = append(commands, commands[i].Items[9].Items...)
		count, _ := strconv.Atoi(strings.TrimPrefix(arity, "-"))
		words := strings.Split(name, "|")
		for len(words) < count {
			words = append(words, "1")
		}
		reply := n.dial().Do(words...).String()
		givesNothing := slices.Contains([]string{"+OK", "+RESET"}, reply) && (name == "quit" || name == "reset")
		if !givesNothing && !regexp.MustCompile(`^-(NOAUTH|WRONGPASS|ERR unknown subcommand)`).MatchString(reply) {
			t.Errorf("%q: %.100s", words, reply)
		}
	}
	n.dial().Script("AUTH nextid-peer secret -> -WRONGPASS…\nLINK.ADD http://a -> -NOAUTH…\nMULTI -> -NOAUTH…")
}
