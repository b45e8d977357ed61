// Package sandbox runs Lua as Redis does, within limits on time, memory, size
// and depth. It knows no command: its caller gives it a way to run them.
package sandbox

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"

	"github.com/nextid-project/nextid/internal/command"
)

// The limits of one script.
const (
	MaxSource = 64 << 10
	maxTime   = 100 * time.Millisecond
	// maxMemory counts all that a run allocates, whether or not it is still in use.
	maxMemory = 16 << 20
	// maxNesting is for the source's expressions and blocks, and maxDepth for calls and for a reply's arrays.
	maxNesting = 1000
	maxDepth   = 200
	maxStack   = 8000
)

const chunkName = "user_script"

func init() {
	// A larger index would fill the array up to it before anything could object.
	lua.MaxArrayIndex = maxMemory / valueSize
	// Lua 5.0's arg table is made out of the meter's sight.
	lua.CompatVarArg = false
}

// A Script is compiled, and may be run by several goroutines at once.
type Script struct {
	Source, SHA string
	// IsReadOnly says that its first line has the flag no-writes.
	IsReadOnly bool
	proto      *lua.FunctionProto
}

// SHA is the name that Redis gives a script.
func SHA(source []byte) string {
	sum := sha1.Sum(source)
	return hex.EncodeToString(sum[:])
}

// Compile makes a source ready to run. It fails in Redis's words.
func Compile(source []byte) (*Script, error) {
	if len(source) > MaxSource {
		return nil, command.Errorf("a script may have at most %d bytes", MaxSource)
	}
	code, isReadOnly, err := readShebang(strings.TrimPrefix(string(source), "\ufeff"))
	if err != nil {
		return nil, err
	}
	s := &Script{Source: string(source), SHA: SHA(source), IsReadOnly: isReadOnly}
	chunk, err := parse.Parse(strings.NewReader(code), chunkName)
	if err == nil {
		chunk, err = instrument(chunk)
	}
	if err == nil {
		s.proto, err = lua.Compile(chunk, chunkName)
	}
	if syntax, ok := errors.AsType[*parse.Error](err); ok {
		line, near := syntax.Pos.Line, command.Excerpt([]byte(syntax.Token))
		if line == parse.EOF {
			line, near = 1+strings.Count(s.Source, "\n"), "<eof>"
		}
		err = fmt.Errorf("%s:%d: %s near '%s'", chunkName, line, syntax.Message, near)
	}
	if err != nil {
		return nil, command.Errorf("Error compiling script (new function): %w", err)
	}
	return s, nil
}
