package server

import "time"

const (
	kib = 1 << 10
	mib = 1 << 20

	maxInline = 64 * kib
	// maxReply leaves room to ECHO the largest argument.
	maxReply = 65 * mib
	// maxQueued bounds a transaction's commands, and maxTransaction those and its reply together.
	maxQueued      = 64 * mib
	maxTransaction = 72 * mib
	// maxUnanswered bounds one connection's transaction, unread replies and read-ahead together.
	maxUnanswered = 128 * mib

	// readSize and flushSize bound the work of one turn, so that clients take turns fairly.
	readSize  = 16 * kib
	flushSize = 16 * kib

	// readAheadDelay is how long a connection waits on its client or its command
	// before it reads requests that it cannot run yet.
	readAheadDelay = 10 * time.Millisecond

	// Closing a socket that has unread input resets it, which can destroy replies
	// in flight. So a closing connection discards input until there is a lull.
	lingerLull    = 100 * time.Millisecond
	longestLinger = 2 * time.Second
)

// requestLimits bound one request.
type requestLimits struct {
	words, wordBytes, bytes int
}

var (
	usualLimits = requestLimits{words: 1 << 20, wordBytes: 64 * mib, bytes: 96 * mib}
	// guestLimits hold before AUTH, and are Redis's.
	guestLimits = requestLimits{words: 10, wordBytes: 16 * kib, bytes: maxInline}
)
