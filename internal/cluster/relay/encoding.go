package relay

import (
	"encoding/binary"
	"errors"

	"github.com/nextid-project/nextid/internal/pubsub"
)

// A message is its kind in one byte, the lengths of its channel and payload in four each, and then those two.
const headerSize = 9

var errMalformed = errors.New("the messages are malformed")

func sizeOf(m pubsub.Message) int { return headerSize + len(m.Channel) + len(m.Payload) }

func appendMessage(data []byte, m pubsub.Message) []byte {
	data = append(data, byte(m.Kind))
	data = binary.BigEndian.AppendUint32(data, uint32(len(m.Channel)))
	data = binary.BigEndian.AppendUint32(data, uint32(len(m.Payload)))
	return append(append(data, m.Channel...), m.Payload...)
}

// firstMessage decodes the start of the data. The message shares its memory.
func firstMessage(data []byte) (pubsub.Message, error) {
	if len(data) < headerSize {
		return pubsub.Message{}, errMalformed
	}
	kind, rest := pubsub.Kind(data[0]), data[headerSize:]
	channel, payload := int64(binary.BigEndian.Uint32(data[1:])), int64(binary.BigEndian.Uint32(data[5:]))
	if kind != pubsub.Channel && kind != pubsub.Shard || channel+payload > int64(len(rest)) {
		return pubsub.Message{}, errMalformed
	}
	return pubsub.Message{Kind: kind, Channel: rest[:channel], Payload: rest[channel : channel+payload]}, nil
}
