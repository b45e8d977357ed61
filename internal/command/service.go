package command

import (
	"context"
	"time"
)

// ErrMaxClients turns a connection away.
var ErrMaxClients = Errorf("max number of clients reached")

// A Service is a protocol other than RESP, for the server to carry on a listener. Its connections have
// the same event loops, limits and draining, and their output waits for the same durability.
type Service struct {
	// NewProtocol is called for each connection.
	NewProtocol func() Protocol
	// RequestTimeout is how long a request may take to arrive, and IdleTimeout how long the next may take to begin.
	RequestTimeout, IdleTimeout time.Duration
	// WaitsForRoom has a connection beyond the limit wait, where it would be refused.
	WaitsForRoom bool
}

// A Protocol reads and answers one connection's requests. Its errors end the connection, after Refuse.
type Protocol interface {
	// Frame returns the size of the request at the start of input, or 0 if it is incomplete.
	// Until then, each call has the same bytes and more. isLast says that no more will come.
	Frame(conn Conn, input []byte, isLast bool) (size int, err error)
	// Answer writes the response to the request just framed. After [ErrMustBlock] it is called
	// again, as a handler is. So it may run only one command that changes anything, and that last.
	Answer(conn Conn, request []byte) error
	// Refuse appends a response that stands for any other, and says that the connection is closing.
	Refuse(output []byte, err error) []byte
}

// A Conn is a connection as its Protocol sees it. The reply of a Call is valid until the next Call or Write.
type Conn interface {
	Caller
	// LogIn only checks a login.
	LogIn(login Login) error
	// Block is that of [Client].
	Block() (context.Context, error)
	// Write adds to the output.
	Write(data []byte)
	// Quit closes the connection once its output is sent.
	Quit()
	// Now was read after the request arrived.
	Now() time.Time
	// CountError adds to the server's count of error replies.
	CountError(err error)
	// IsCrowded reports whether three quarters of the connections allowed are open.
	IsCrowded() bool
	// IsProtected reports whether protected mode is in force, for want of a password.
	IsProtected() bool
}
