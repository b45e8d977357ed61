package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// longestText keeps payloads from weighing the page down. INFO is not cut.
const longestText = 4100

// An asker runs commands for one request of the page's. It is their Client.
type asker struct {
	ctx context.Context
	*Source
}

func (*asker) ID() uint64                        { return 0 }
func (*asker) IsPeer() bool                      { return false }
func (*asker) User() *command.User               { return nil }
func (a *asker) Block() (context.Context, error) { return a.ctx, nil }
func (a *asker) Hangup() <-chan struct{}         { return a.ctx.Done() }
func (*asker) Repeats() int                      { return 0 }
func (*asker) Answered(int)                      {}
func (*asker) After(command.Log, uint64)         {}
func (*asker) Reserve(int) error                 { return nil }

// ask returns a command's reply as JSON.
func (a *asker) ask(words ...string) (json.RawMessage, error) {
	request := make([][]byte, len(words))
	for i, word := range words {
		request[i] = []byte(word)
	}
	call := command.Call{Client: a, Reply: &command.Reply{RESP3: true}, Now: time.Now()}
	cmd, err := a.Commands.Resolve(request)
	if err == nil {
		err = call.Run(cmd, request)
	}
	if err != nil {
		return nil, err
	}
	t := translation{rest: call.Reply.Buffer}
	t.value()
	return t.json, t.err
}

// A translation turns a reply of our own, in RESP3, into JSON.
type translation struct {
	rest, json []byte
	err        error
}

func (t *translation) value() {
	line, rest, _ := bytes.Cut(t.rest, []byte("\r\n"))
	kind, text := line[0], line[1:]
	size, _ := strconv.Atoi(string(text))
	switch t.rest = rest; kind {
	case ':', ',':
		t.json = append(t.json, text...)
	case '_':
		t.json = append(t.json, "null"...)
	case '$', '=':
		if text, t.rest = rest[:size], rest[size+len("\r\n"):]; kind == '$' {
			text = text[:min(size, longestText)]
		}
		t.json = append(t.json, encode(string(text))...)
	case '*':
		t.aggregate('[', ']', size, ",")
	case '%':
		t.aggregate('{', '}', 2*size, ",:")
	default: // such as an error from a filter's owner
		t.err = errors.New(string(text))
	}
}

func (t *translation) aggregate(opening, closing byte, count int, separators string) {
	t.json = append(t.json, opening)
	for i := range count {
		if i > 0 {
			t.json = append(t.json, separators[i%len(separators)])
		}
		t.value()
	}
	t.json = append(t.json, closing)
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Strings and valid JSON cannot fail.
	return data
}
