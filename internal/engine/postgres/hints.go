package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// largestNotice is PostgreSQL's limit on a notification, less a margin.
	largestNotice = 7900
	// notifyPause lets the hints of many commits share a notification.
	notifyPause = 4 * time.Millisecond
	// listenCheck is how soon a listener finds that its connection is dead.
	listenCheck = 5 * time.Second
	// anyKey is the hint that some may have been missed.
	anyKey = ""
)

var errPooled = errors.New("the connection is through a pooler")

// hints passes changed keys to this server's watchers at once, and to the others' by NOTIFY.
// That is sent apart from the commit, since PostgreSQL commits the transactions that notify one at a time.
type hints struct {
	engine *Engine
	config *pgx.ConnConfig
	self   string
	wake   syncx.Signal

	mu       sync.Mutex
	watchers map[*watcher]bool
	unsent   map[string]bool
}

type watcher struct {
	span engine.Range
	hint func(key string)
}

// A notice is a notification's payload.
type notice struct {
	From string   `json:"from"`
	Keys []string `json:"keys"`
}

func newHints(e *Engine, config *pgx.ConnConfig) *hints {
	config.OnNotification = nil
	return &hints{
		engine: e, config: config, self: rand.Text(), wake: syncx.NewSignal(),
		watchers: map[*watcher]bool{}, unsent: map[string]bool{},
	}
}

// Watch implements [engine.Engine], for the keys that Tables hint at.
func (e *Engine) Watch(span engine.Range, hint func(key string)) (stop func()) {
	h, w := e.hints, &watcher{span, hint}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[w] = true
	hint(anyKey)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watchers, w)
	}
}

func (h *hints) deliver(keys ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		for _, key := range keys {
			if key == anyKey || w.span.Has(key) {
				w.hint(key)
			}
		}
	}
}

func (h *hints) publish(keys []string) {
	h.deliver(keys...)
	if !h.engine.IsShared || len(keys) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range keys {
		h.unsent[key] = true
	}
	h.wake.Send()
}

func (h *hints) notify() {
	for ctx := h.engine.ctx; syncx.Sleep(ctx, notifyPause); {
		select {
		case <-h.wake:
			h.sendUnsent(ctx)
		case <-ctx.Done():
		}
	}
}

func (h *hints) sendUnsent(ctx context.Context) {
	h.mu.Lock()
	keys := slices.Collect(maps.Keys(h.unsent))
	clear(h.unsent)
	h.mu.Unlock()
	payload := engine.Encode(notice{h.self, keys})
	if len(payload) > largestNotice {
		payload = engine.Encode(notice{h.self, []string{anyKey}})
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A notification is not durable anyway. If it is lost, the watchers' timers make up for it.
	const notify = "SELECT set_config('synchronous_commit', 'off', true), pg_notify('nextid', $1)"
	_, _ = h.engine.pool.Exec(ctx, notify, string(payload))
}

func (h *hints) listen() {
	for ctx := h.engine.ctx; ctx.Err() == nil; syncx.Sleep(ctx, retryPause) {
		err := h.listenOnce(ctx)
		if errors.Is(err, errPooled) {
			h.engine.Logger.Warn("PostgreSQL is behind a pooler, so other servers' changes are noticed late; " +
				"give a direct address as --postgres-listen")
			return
		}
		h.engine.Logger.Debug("stopped listening to PostgreSQL", "error", err)
	}
}

func (h *hints) listenOnce(ctx context.Context) error {
	conn, err := pgx.ConnectConfig(ctx, h.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	err = within(ctx, timeout, func(ctx context.Context) error { return h.subscribe(ctx, conn) })
	if err != nil {
		return err
	}
	h.deliver(anyKey)
	for {
		err := within(ctx, listenCheck, func(ctx context.Context) error { return h.receive(ctx, conn) })
		if err != nil {
			err = within(ctx, timeout, conn.Ping)
		}
		if err != nil {
			return err
		}
	}
}

// subscribe does not listen through a pooler unless it is told to. The pooler's own session would
// get the notifications, and pass them to its other clients.
func (h *hints) subscribe(ctx context.Context, conn *pgx.Conn) error {
	if err := noteIfDirect(ctx, conn); err != nil {
		return err
	}
	if !isDirect(conn) && h.engine.ListenURL == "" {
		return errPooled
	}
	_, err := conn.Exec(ctx, "LISTEN nextid")
	return err
}

func (h *hints) receive(ctx context.Context, conn *pgx.Conn) error {
	notification, err := conn.WaitForNotification(ctx)
	if err != nil {
		return err
	}
	var n notice
	if json.Unmarshal([]byte(notification.Payload), &n) == nil && n.From != h.self {
		h.deliver(n.Keys...)
	}
	return nil
}

func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return work(ctx)
}
