package console

import (
	"encoding/json"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/web/respjson"
)

// longestText keeps payloads from weighing the page down. INFO is not cut.
const longestText = 4100

// An asker runs commands for one request of the page's.
type asker struct {
	*Source
	caller command.Caller
	login  command.Login
}

// ask returns a command's reply as JSON.
func (a *asker) ask(words ...string) (json.RawMessage, error) {
	request := make([][]byte, len(words))
	for i, word := range words {
		request[i] = []byte(word)
	}
	reply, err := a.caller.Call(a.login, request)
	if err != nil {
		return nil, err
	}
	return respjson.AppendExcerpt(nil, reply, longestText)
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Strings and valid JSON cannot fail.
	return data
}
