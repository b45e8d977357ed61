package replica

import (
	"context"
	"encoding/binary"
	"time"
)

// A Kind is what a Message asks of a copy.
type Kind uint8

// The kinds of Message.
const (
	// Open starts a session, which ends all earlier ones, and asks where the copy is.
	Open Kind = 1 + iota
	// Reset asks for an empty replica in the place of any that the copy has.
	Reset
	// Snapshot has entries that fill a new replica.
	Snapshot
	// Changes has the entries after a position, of which there may be none.
	Changes
	// Seal says that the replica is whole, and asks for that to be made durable.
	Seal
)

// A Header is all of a Message except its entries.
type Header struct {
	Kind Kind
	// Epoch is the owner's, and Session rises within it. Whoever carries the Message sets them.
	Epoch, Session uint64

	History, From, Committed uint64
	// The copy may answer lookups for Grant after Token, which is from its last Receipt.
	Token, Grant time.Duration
	// Memory is what the owner's replica takes.
	Memory int64
}

// A Message goes from an owner to a copy.
type Message struct {
	Header
	Entries []byte
}

// A Receipt is a copy's answer.
type Receipt struct {
	History, Position uint64
	// Token is a reading of the copy's clock.
	Token time.Duration
	// IsStopping says that the copy has not taken the Message, and will answer no more lookups.
	IsStopping bool
}

// A Sender delivers a Message at most once.
type Sender func(context.Context, Message) (Receipt, error)

// Encode gives a Header or a Receipt as it is sent.
func Encode[T Header | Receipt](value T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, value) // Their sizes are fixed.
	return data
}

// Decode undoes Encode. It passes over any fields that a later release adds.
func Decode[T Header | Receipt](data []byte) (value T, err error) {
	_, err = binary.Decode(data, binary.LittleEndian, &value)
	return value, err
}
