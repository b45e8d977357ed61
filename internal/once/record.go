package once

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

const prefix = "once/"

// Range is where the tokens are stored.
var Range = engine.Prefix(prefix)

func keyOf(token []byte) string { return prefix + string(token) }

// A record is what is kept under a token. An unused token has the zero record.
type record struct {
	deadline clock.Time
	request  digest
	reply    []byte
}

func (r record) encode() []byte {
	data := make([]byte, 0, binary.MaxVarintLen64+len(r.request)+len(r.reply))
	return append(append(binary.AppendUvarint(data, uint64(r.deadline)), r.request[:]...), r.reply...)
}

func decode(entry engine.Entry) (r record, err error) {
	if !entry.Exists() {
		return r, nil
	}
	deadline, size := binary.Uvarint(entry.Value)
	if size <= 0 || len(entry.Value) <= size+len(r.request) {
		return r, engine.Damaged(entry.Key)
	}
	rest := entry.Value[size:]
	return record{clock.Time(deadline), digest(rest), rest[len(r.request):]}, nil
}

// A digest stands for a request.
type digest [16]byte

// digestOf ignores the order of the options, and the letter case of all but the client's own text.
func digestOf(call *command.Call, args []*command.Arg) digest {
	var space [128]byte
	text := append(space[:0], call.Command.FullName...)
	if user := call.User(); user != nil { // Two teams may choose one token, and must not then share an ID.
		text = append(append(text, ' '), user.Name...)
	}
	for _, arg := range args {
		if !call.Has(arg) {
			continue
		}
		words := call.List(arg)
		if arg.Kind == command.Choice {
			words = [][]byte{[]byte(call.Choice(arg))}
		}
		text = binary.AppendUvarint(append(append(append(text, 0), arg.Token...), 0), uint64(len(words)))
		for _, word := range words {
			text = append(binary.AppendUvarint(text, uint64(len(word))), word...)
		}
	}
	sum := sha256.Sum256(text)
	return digest(sum[:])
}

// leavesOf lists the arguments that a request can hold, in an order that does not change when a Spec gains options.
func leavesOf(args []*command.Arg) (leaves []*command.Arg) {
	for _, arg := range args {
		if arg.Kind == command.OneOf {
			leaves = append(leaves, arg.Parts...)
		} else {
			leaves = append(leaves, arg)
		}
	}
	slices.SortStableFunc(leaves, func(a, b *command.Arg) int { return strings.Compare(a.Token, b.Token) })
	return leaves
}

// Verify fails if a stored token is damaged.
func Verify(entry engine.Entry) error {
	_, err := decode(entry)
	return err
}

// Carry copies a token into another engine, whose clock is ahead by shift. It can be repeated.
func Carry(tx *engine.Tx, entry engine.Entry, shift clock.Time) error {
	ours, err := decode(entry)
	ours.deadline += shift
	if err != nil || ours.deadline < tx.Now() {
		return err
	}
	theirs, err := decode(tx.Get(entry.Key))
	switch {
	case err != nil:
		return err
	case theirs.deadline < tx.Now():
		tx.Put(entry.Key, ours.encode())
	case theirs.request != ours.request || !bytes.Equal(theirs.reply, ours.reply):
		return fmt.Errorf("the cluster has another reply for the ONCE token %.80q; wait until one of them has expired",
			entry.Key[len(prefix):])
	}
	return nil
}
