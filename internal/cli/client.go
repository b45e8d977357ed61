package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/app/tlsfiles"
)

// An endpoint is how to reach a server.
type endpoint struct{ address, caFile, certFile, keyFile, user, password, passwordFile string }

func serverFlags(flags *pflag.FlagSet) *endpoint {
	e := &endpoint{password: os.Getenv("NEXTID_REQUIREPASS")}
	flags.StringVar(&e.address, "server", "127.0.0.1:6379",
		"the server: host:port, or a redis://, rediss:// or unix:// URL; "+
			"the password is the URL's, or NEXTID_REQUIREPASS")
	flags.StringVar(&e.user, "user", os.Getenv("NEXTID_USER"),
		"the user to log in as, unless the URL has one; also NEXTID_USER")
	flags.StringVar(&e.passwordFile, "requirepass-file", os.Getenv("NEXTID_REQUIREPASS_FILE"),
		"a file that holds the server's password")
	flags.StringVar(&e.caFile, "cacert", "", "for rediss://, the authorities to trust, in place of the system's")
	flags.StringVar(&e.certFile, "cert", "", "for rediss://, a client certificate")
	flags.StringVar(&e.keyFile, "key", "", "the client certificate's private key")
	return e
}

func (e endpoint) connect(ctx context.Context) (*redis.Client, error) {
	url := strings.TrimSpace(e.address)
	if !strings.Contains(url, "://") {
		url = "redis://" + url
	}
	options, err := redis.ParseURL(url)
	if err != nil { // Its error would quote the URL, password and all.
		return nil, usageErrorf("a server must be host:port, or a URL such as redis://:password@host:6379")
	}
	options.Password = cmp.Or(options.Password, e.password)
	if options.Password == "" && e.passwordFile != "" {
		// Loading it as a setting reads the file just as the server does.
		config, err := conf.Load([]string{"--requirepass-file", e.passwordFile}, nil)
		if err != nil {
			return nil, err
		}
		options.Password = config.Password
	}
	options.Username = cmp.Or(options.Username, e.user)
	if options.Username != "" && options.Password == "" {
		options.Password = "none" // Without one, the client would not log in, and so would be the default user.
	}
	if err := e.secure(options.TLSConfig); err != nil {
		return nil, err
	}
	options.Protocol, options.ReadTimeout, options.ContextTimeoutEnabled = 2, 2*time.Minute, true
	logging.Disable()
	client := redis.NewClient(options)
	if err := client.Ping(ctx).Err(); err != nil && !redis.HasErrorPrefix(err, "NOPERM") { // A user need not have PING.
		err = fmt.Errorf("connecting to %s: %w%s", options.Addr, err, tlsHint(options, err))
		return nil, errors.Join(err, client.Close())
	}
	return client, nil
}

// tlsHint ends an error whose likely cause is a missing setting for TLS. A TLS port just closes a plain connection.
func tlsHint(options *redis.Options, err error) string {
	_, isUntrusted := errors.AsType[x509.UnknownAuthorityError](err)
	isClosed := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case isUntrusted:
		return "; give the authority's certificate with --cacert"
	case isClosed && options.Network == "tcp" && options.TLSConfig == nil:
		return "; if that port uses TLS, give it as rediss://" + options.Addr
	}
	return ""
}

func (e endpoint) secure(config *tls.Config) error {
	if config == nil && e.caFile+e.certFile+e.keyFile != "" {
		return usageErrorf("certificates need a rediss:// URL")
	}
	loaded, err := tlsfiles.Load(e.caFile, e.certFile, e.keyFile)
	if err == nil && config != nil {
		config.RootCAs, config.Certificates = loaded.RootCAs, loaded.Certificates
	}
	return err
}

// fields is a map reply. A null is the empty string.
type fields map[string]string

func fieldsOf(reply *redis.Cmd) (fields, error) {
	items, err := reply.Slice()
	all := fields{}
	for i := 1; i < len(items); i += 2 {
		if items[i] != nil {
			all[fmt.Sprint(items[i-1])] = fmt.Sprint(items[i])
		}
	}
	return all, err
}

func (f fields) number(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

// isFinal reports whether the server has answered, and would say the same again.
func isFinal(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return isReply && !redis.HasErrorPrefix(err, "TRYAGAIN") && !redis.HasErrorPrefix(err, "UNCERTAIN")
}

// isRejected reports whether the request itself is at fault. A server that is out of memory would refuse any other too.
func isRejected(err error) bool { return isFinal(err) && !redis.HasErrorPrefix(err, "OOM") }
