package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/respjson"
)

// These are how many bytes of each string a reply keeps, so that payloads do not weigh the page down.
const (
	brief   = 300
	lengthy = 4000
	whole   = math.MaxInt
)

// A filter's owner, or a database, may be slow, so some things are asked about at once.
const questionsAtOnce = 16

// An asker runs commands for one request of the page's.
type asker struct {
	*Source
	ctx   context.Context
	login command.Login
}

// ask returns a command's reply as JSON.
func (a *asker) ask(longest int, words ...string) (json.RawMessage, error) {
	request := make([][]byte, len(words))
	for i, word := range words {
		request[i] = []byte(word)
	}
	return a.call(longest, request)
}

func (a *asker) call(longest int, words [][]byte) (json.RawMessage, error) {
	reply, err := a.Caller(a.ctx).Call(a.login, words)
	if err != nil {
		return nil, withPermission(err)
	}
	return respjson.AppendExcerpt(nil, reply, longest)
}

// withPermission adds the rule that is missing to the error of a user who may not run a command.
func withPermission(err error) error {
	denial, isDenied := errors.AsType[*command.Denial](err)
	if !isDenied || denial.Reason != "command" {
		return err
	}
	return fmt.Errorf("%w; this part of the page needs +%s in the user's rules", err, denial.Object)
}

// A row is what a command says of one thing. Its Info is null if that has gone.
type row struct {
	Name  text            `json:"name"`
	Info  json.RawMessage `json:"info"`
	Error string          `json:"error,omitempty"`
}

func (r row) exists() bool { return r.Error == "" && string(r.Info) != "null" }

// rows runs a command for each name.
func (a *asker) rows(longest int, describe string, names []string) []row {
	rows := make([]row, len(names))
	var askers sync.WaitGroup
	for first := range min(questionsAtOnce, len(names)) {
		askers.Go(func() {
			for i := first; i < len(names); i += questionsAtOnce {
				info, err := a.ask(longest, describe, names[i])
				rows[i] = row{Name: text(names[i]), Info: info}
				if err != nil {
					rows[i].Error = err.Error()
				}
			}
		})
	}
	askers.Wait()
	return rows
}

// list runs a command that gives a cursor and names.
func (a *asker) list(words ...string) (cursor string, names []string, err error) {
	reply, err := a.ask(whole, words...)
	if err != nil {
		return "", nil, err
	}
	err = json.Unmarshal(reply, &[]any{&cursor, &names})
	return cursor, names, err
}

// A text is any bytes, which it keeps in JSON as respjson does.
type text string

func (t text) excerpt(longest int) (json.RawMessage, error) {
	return respjson.AppendExcerpt(nil, fmt.Appendf(nil, "$%d\r\n%s\r\n", len(t), t), longest)
}

func (t text) MarshalJSON() ([]byte, error) { return t.excerpt(whole) }

func parseText(value json.RawMessage) (text, error) {
	words, err := respjson.Words(fmt.Appendf(nil, "[%s]", value))
	if err != nil {
		return "", err
	}
	return text(words[0]), nil
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Strings, finite numbers and valid JSON cannot fail.
	return data
}
