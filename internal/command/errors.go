package command

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
)

// A Code is the first word of an error reply, on which clients act.
type Code string

// The codes that more than one package uses.
const (
	// Generic is for a request that is wrong, and would be again.
	Generic Code = "ERR"
	// TryAgain says that the request surely had no effect, and may succeed later.
	TryAgain Code = "TRYAGAIN"
	// Uncertain says that the request may have had its effect.
	Uncertain Code = "UNCERTAIN"
	// NotHeld says that a token is stale.
	NotHeld Code = "NOTHELD"
	// Bare is for the few errors of RedisBloom's that start with no code.
	Bare Code = ""
	// OutOfMemory says that a limit on memory is in the way.
	OutOfMemory Code = "OOM"
	// NotLoggedIn says that the client must log in first.
	NotLoggedIn Code = "NOAUTH"
	// WrongPassword says that a login was refused.
	WrongPassword Code = "WRONGPASS"
	// Denied says that the server takes no requests from where this one came.
	Denied Code = "DENIED"
	// UnknownScript says that the script must be sent in full.
	UnknownScript Code = "NOSCRIPT"
	// BadClock says that no ID can be issued until the clock is right.
	BadClock Code = "CLOCK"
	// WrongType says that a key holds another kind of value.
	WrongType Code = "WRONGTYPE"
	// ExecAborted says that none of a MULTI's commands ran.
	ExecAborted Code = "EXECABORT"
)

// Errors in Redis's exact words.
var (
	ErrCursor     = Errorf("invalid cursor")
	ErrSyntax     = Errorf("syntax error")
	ErrNotInteger = Errorf("value is not an integer or out of range")
)

// coded is an error that knows its Code. Packages that do not import this one can implement it.
type coded interface {
	error
	ReplyCode() string
}

type codedError struct {
	code Code
	error
}

func (e *codedError) ReplyCode() string { return string(e.code) }
func (e *codedError) Unwrap() error     { return e.error }

// Errorf returns an error whose reply starts with the code.
func (code Code) Errorf(format string, args ...any) error {
	return &codedError{code, fmt.Errorf(format, args...)}
}

// Errorf returns an error whose reply starts with ERR.
func Errorf(format string, args ...any) error { return Generic.Errorf(format, args...) }

// A Panic is a bug in a command, wherever that ran. The server logs it, and closes the command's connection.
type Panic struct{ Cause, Stack string }

// NewPanic is called with what recover gave, by the function that called it.
func NewPanic(cause any) Panic { return Panic{fmt.Sprint(cause), string(debug.Stack())} }

// Error tells the client nothing of the cause.
func (Panic) Error() string {
	return "internal error; the server has logged it, and is closing this connection"
}

// CodeOf is the code of an error's reply.
func CodeOf(err error) Code {
	if c, ok := errors.AsType[coded](err); ok {
		return Code(c.ReplyCode())
	}
	return Generic
}

func errorLine(err error) string {
	return strings.TrimPrefix(string(CodeOf(err))+" "+Printable(err.Error()), " ")
}

// Counted is a number and the words that agree with it, such as "1 row was" or "2 rows were".
func Counted[N int | int64 | uint64](number N, one, many string) string {
	if number == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", number, many)
}
