package store

import "errors"

// The ways in which a call fails. Match them with [errors.Is].
var (
	// ErrConflict means that a Compare did not hold.
	ErrConflict = errors.New("the key has changed")
	// ErrTooLarge means that a commit is over the limits.
	ErrTooLarge = errors.New("the commit is too large")
	// ErrReadTooLarge means that a Get found more than MaxReadBytes.
	ErrReadTooLarge = errors.New("the read is too large")
	// ErrUnavailable means that nothing was done.
	ErrUnavailable error = &failure{"TRYAGAIN", "the store is unavailable"}
	// ErrUncertain means that a commit may have been applied, or may yet be.
	ErrUncertain error = &failure{"UNCERTAIN", "the store did not confirm the write, which may have been applied"}
)

// failure carries the first word of the reply by which a client learns of it.
type failure struct{ code, text string }

func (f *failure) Error() string     { return f.text }
func (f *failure) ReplyCode() string { return f.code }
