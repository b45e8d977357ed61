package app

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/app/tlsfiles"
	"github.com/nextid-project/nextid/internal/command"
)

// reloadedSettings are those that take effect at a SIGHUP. The password is one too, but is never shown.
var reloadedSettings = []string{
	"aclfile", "requirepass-file", "log-level", "tls-cert-file", "tls-key-file", "tls-ca-cert-file", "tls-auth-clients",
	"etcd-cert-file", "etcd-key-file",
}

// reloadable is the part of an app that a reload replaces.
type reloadable struct {
	logLevel slog.LevelVar
	users    atomic.Pointer[acl.Users]
	// clientTLS is for every listener that clients reach over TLS, and etcdTLS for what this server shows to etcd.
	clientTLS, etcdTLS tlsfiles.Current
	reloadFailed       atomic.Bool

	// asked is the settings at the start, before any was adjusted to the machine.
	asked map[string]string

	reloadMu sync.Mutex
	reloaded *conf.Config // the last that was good
}

func readUsers(config *conf.Config) (*acl.Users, error) {
	if config.ACLFile == "" {
		return acl.WithPassword(config.Password), nil
	}
	text, err := config.ReadACL()
	if err != nil {
		return nil, err
	}
	return acl.Parse(config.ACLFile, text, config.Password)
}

// startUsers comes before the ports and the data folder, so that most mistakes stop the start early.
func (a *app) startUsers() error {
	users, err := readUsers(a.config)
	if err != nil {
		return err
	}
	a.reloaded = a.config
	a.users.Store(users)
	if a.config.ACLFile != "" && users.IsOpen() && !users.IsOpenOnPurpose() {
		a.log.Warn("a client that does not log in may do everything; add `user default off` to the aclfile")
	}
	failed := func() int {
		if a.reloadFailed.Load() {
			return 1
		}
		return 0
	}
	const help = "1 if the last SIGHUP or ACL LOAD was refused."
	a.metrics.MustRegister(command.Gauge("nextid_reload_failed", help, failed))
	return nil
}

// reloadOnSignals returns when ctx ends.
func (a *app) reloadOnSignals(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-hangups:
			_ = a.reloadWith(a.reloadAll) // It is logged.
		case <-ctx.Done():
			return
		}
	}
}

// loadUsers is ACL LOAD.
func (a *app) loadUsers() error {
	return a.reloadWith(func() error {
		if a.reloaded.ACLFile == "" {
			return errors.New("this server has no --aclfile")
		}
		return a.replaceUsers(a.reloaded)
	})
}

func (a *app) reloadWith(reload func() error) error {
	a.reloadMu.Lock()
	defer a.reloadMu.Unlock()
	err := reload()
	a.reloadFailed.Store(err != nil)
	if err != nil {
		a.log.Error("nothing was reloaded, and the old settings stay in force", "error", err)
	} else {
		a.log.Info("reloaded", "users", len(a.users.Load().All()), "log_level", a.logLevel.Level())
	}
	return err
}

func (a *app) replaceUsers(config *conf.Config) error {
	users, err := readUsers(config)
	if err != nil {
		return err
	}
	if users.IsOpen() && !a.users.Load().IsOpen() && !users.IsOpenOnPurpose() {
		return errWouldOpen
	}
	if err := a.server.SetUsers(users); err != nil {
		return err
	}
	a.users.Store(users)
	if a.sentinel != nil && a.sentinel.server != nil {
		return a.sentinel.server.SetUsers(users)
	}
	return nil
}

// A file may be read while it is half written, which must not leave the server open to all.
var errWouldOpen = errors.New("the default user would be left with no password; " +
	"to mean that, restart, or write `user default on nopass` with its rules in the aclfile")

// reloadAll changes all or nothing: the users come last of the steps that can fail, and they change nothing if they do.
func (a *app) reloadAll() error {
	config, err := a.config.Reload()
	if err != nil {
		return err
	}
	clientTLS, etcdTLS := a.clientTLS.Get(), a.etcdTLS.Get()
	if clientTLS != nil && config.TLS.Port != 0 {
		if clientTLS, err = loadTLS(config.TLS); err != nil {
			return err
		}
	}
	if etcdTLS != nil && config.Etcd.TLS {
		if etcdTLS, err = tlsfiles.Load("", config.Etcd.CertFile, config.Etcd.KeyFile); err != nil {
			return err
		}
	}
	if err := a.replaceUsers(config); err != nil {
		return err
	}
	a.clientTLS.Set(clientTLS)
	a.etcdTLS.Set(etcdTLS)
	a.logLevel.Set(config.LogLevel)
	a.showSettings(config)
	a.reloaded = config
	return nil
}

// showSettings keeps CONFIG GET to what is in force, and names the changes that are not.
func (a *app) showSettings(config *conf.Config) {
	shown := maps.Clone(a.config.Shown)
	for _, name := range reloadedSettings {
		shown[name] = config.Shown[name]
	}
	a.server.SetSettings(shown)
	if ignored := a.ignoredSettings(config, shown); len(ignored) > 0 {
		a.log.Warn("these settings differ from those in force, and take effect only at a restart", "settings", ignored)
	}
}

// ignoredSettings names those that have been changed since the start, to something that is not in force.
func (a *app) ignoredSettings(config *conf.Config, inForce map[string]string) (ignored []string) {
	for name, value := range config.Shown {
		isSet := config.IsGiven(name) || a.config.IsGiven(name) // A default may follow the machine.
		if isSet && value != inForce[name] && value != a.asked[name] {
			ignored = append(ignored, name)
		}
	}
	slices.Sort(ignored)
	return ignored
}
