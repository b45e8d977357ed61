package generator

import "errors"

// The reasons for which a Generator gives no ID. Match them with [errors.Is].
var (
	// ErrWouldWait is how [Lane.TryFill] says that [Lane.Fill] would have waited.
	ErrWouldWait = errors.New("no ID is available without waiting")
	// ErrClock means that the wall clock went back and the policy is [Refuse].
	ErrClock = errors.New("the wall clock went back")
	// ErrCeiling means that the saved ceiling is reached and the Store is failing.
	// The Generator keeps trying, and recovers when the Store does.
	ErrCeiling = errors.New("the time ceiling is reached and a new one cannot be saved")
	// ErrExhausted means that the layout's time field has run out.
	ErrExhausted = errors.New("the layout has no time left")
	// ErrClosed means that [Generator.Close] was called.
	ErrClosed = errors.New("the generator is closed")
)
