package respjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"unicode/utf8"

	"github.com/nextid-project/nextid/internal/command"
)

// mostWords is a request's limit on the Redis port too.
const mostWords = 1 << 20

var (
	errNotArray = command.Errorf(`the body must be one JSON array of a command's words, such as ["NEXTID"]`)
	errNotText  = command.Errorf(`the body is not valid Unicode in UTF-8; ` +
		`send other bytes as {"` + binaryTag + `": "..."}`)
	errWordKind = errors.New(`it must be a string, a number or {"` + binaryTag + `": "..."}`)
)

// Words reads a command from a JSON array. A number is taken digit for digit. There is at least one word.
func Words(body []byte) (words [][]byte, err error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	// encoding/json would put U+FFFD in the place of either.
	if !utf8.Valid(body) || hasLoneSurrogate(body) {
		return nil, errNotText
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if opening, _ := decoder.Token(); opening != json.Delim('[') {
		return nil, errNotArray
	}
	var value json.RawMessage
	for decoder.More() {
		if len(words) == mostWords {
			return nil, command.Errorf("a command may have at most %d words", mostWords)
		}
		if err := decoder.Decode(&value); err != nil {
			return nil, command.Errorf("%w: %w", errNotArray, err)
		}
		word, err := wordOf(value)
		if err != nil {
			return nil, command.Errorf("word %d of the command: %w", len(words)+1, err)
		}
		words = append(words, word)
	}
	closing, _ := decoder.Token()
	if _, err := decoder.Token(); closing != json.Delim(']') || !errors.Is(err, io.EOF) || len(words) == 0 {
		return nil, errNotArray
	}
	return words, nil
}

func wordOf(value json.RawMessage) ([]byte, error) {
	switch first := value[0]; {
	case first == '"':
		var text string
		err := json.Unmarshal(value, &text)
		return []byte(text), err
	case first == '-' || '0' <= first && first <= '9':
		return bytes.Clone(value), nil
	case first == '{':
		var object struct {
			Data []byte `json:"$base64"`
		}
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&object) == nil && object.Data != nil {
			return object.Data, nil
		}
	}
	return nil, errWordKind
}

// surrogateEscapes matches a backslash, a pair of surrogates, or one alone, and so nothing that is itself escaped.
var surrogateEscapes = regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[dD][89a-fA-F]..`)

func hasLoneSurrogate(body []byte) bool {
	for {
		at := surrogateEscapes.FindIndex(body)
		if at == nil || at[1]-at[0] == len(`\ud800`) {
			return at != nil
		}
		body = body[at[1]:]
	}
}
