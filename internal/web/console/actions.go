package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/respjson"
)

const (
	// A queue may have millions of jobs to retry or to purge.
	actionTimeout = 30 * time.Minute
	largestAction = 4 << 20
)

// actions are the commands that the page may send, with how many of their arguments are logged.
// Those name what is acted on. The rest are payloads and URLs, which may hold secrets.
var actions = map[string]int{
	"JOB.ADD": 1, "JOB.RETRY": 1, "JOB.CANCEL": 1, "JOB.DEL": 1,
	"JOB.PAUSE": 1, "JOB.RESUME": 1, "JOB.RETRYALL": 1, "JOB.PURGE": 2,
	"CRON.SET": 1, "CRON.PAUSE": 1, "CRON.RESUME": 1, "CRON.RUN": 1, "CRON.DEL": 1,
	"LINK.ADD": 0, "LINK.SET": 1, "LINK.EDIT": 1, "LINK.DEL": 1,
	"LOCK.RELEASE": 2,
}

// act runs the command in the body, which is a JSON array of its words.
func (p *page) act(w http.ResponseWriter, r *http.Request) {
	if err := p.CheckAction(r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	// Even a browser that does not say where a request comes from lets no other site send this type.
	if r.Header.Get("Content-Type") != "application/json" {
		http.Error(w, "an action must be application/json", http.StatusUnsupportedMediaType)
		return
	}
	words, err := readAction(http.MaxBytesReader(w, r.Body, largestAction))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// If this fails the action still runs, and the page says that its outcome is unknown.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(actionTimeout + viewTimeout))
	reply, err := p.run(r, words)
	p.log(r, words, reply, err)
	answer(w, reply, err)
}

func readAction(body io.Reader) ([][]byte, error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, command.Errorf("cannot read the action, which may have at most %d MiB: %w", largestAction>>20, err)
	}
	words, err := respjson.Words(text)
	if err != nil {
		return nil, err
	}
	if _, isAction := actions[string(words[0])]; !isAction {
		return nil, command.Errorf("'%s' is not one of the page's actions", command.Excerpt(words[0]))
	}
	return words, nil
}

func (p *page) run(r *http.Request, words [][]byte) (json.RawMessage, error) {
	select {
	case p.actionTurns <- struct{}{}:
		defer func() { <-p.actionTurns }()
	default:
		return nil, errBusy
	}
	ctx, cancel := context.WithTimeout(r.Context(), actionTimeout)
	defer cancel()
	a, err := p.askerFor(ctx, r)
	if err != nil {
		return nil, err
	}
	return a.call(whole, words)
}

// log gives only an error's code, since its message may quote an argument.
func (p *page) log(r *http.Request, words [][]byte, reply json.RawMessage, err error) {
	action := string(words[0])
	for _, word := range words[1:min(len(words), 1+actions[action])] {
		action += " " + command.Excerpt(word)
	}
	user, _, _ := r.BasicAuth()
	log := p.Logger.With("action", action, "user", user, "from", r.RemoteAddr)
	if err != nil {
		log.Warn("an action from the status page failed", "code", string(command.CodeOf(err)))
		return
	}
	log.Info("an action from the status page", "reply", string(reply))
}
