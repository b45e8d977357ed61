package id

import (
	"encoding/binary"
	"time"

	"github.com/google/uuid"
	"github.com/oklog/ulid/v2"
	"go.jetify.com/typeid"

	"github.com/nextid-project/nextid/internal/command"
)

// longestPrefix is that of a TypeID.
const longestPrefix = 63

// Each of these writes the parts of an ID, if the text is of its kind.

func decodeUUID(reply *command.Reply, text string) bool {
	id, err := uuid.Parse(text)
	if err != nil || uuid.Validate(text) != nil { // Parse alone overlooks the braces.
		return false
	}
	writeUUID(reply, id, "id", id.String())
	return true
}

func decodeULID(reply *command.Reply, text string) bool {
	id, err := ulid.ParseStrict(text)
	if err != nil {
		return false
	}
	reply.Map(4)
	reply.TextField("id", id.String())
	reply.TextField("uuid", uuid.UUID(id).String())
	writeTime(reply, time.UnixMilli(int64(id.Time())))
	return true
}

func decodeTypeID(reply *command.Reply, text string) bool {
	id, err := typeid.FromString(text)
	if err != nil {
		return false
	}
	writeUUID(reply, uuid.UUID(id.UUIDBytes()), "id", text, "prefix", id.Prefix(), "uuid", id.UUID())
	return true
}

// writeUUID writes some names and their texts, and then what the UUID holds.
func writeUUID(reply *command.Reply, id uuid.UUID, fields ...string) {
	made, hasTime := timeOfUUID(id)
	if hasTime {
		reply.Map(len(fields)/2 + 3)
	} else {
		reply.Map(len(fields)/2 + 1)
	}
	for _, text := range fields {
		reply.Text(text)
	}
	reply.IntField("version", int64(id.Version()))
	if hasTime {
		writeTime(reply, made)
	}
}

func timeOfUUID(id uuid.UUID) (time.Time, bool) {
	if id.Variant() != uuid.RFC4122 {
		return time.Time{}, false
	}
	high := binary.BigEndian.Uint64(id[:])
	switch id.Version() {
	case 1:
		return time.Unix(id.Time().UnixTime()), true
	case 6: // The library leaves the version's bits in this one's time.
		return time.Unix(uuid.Time(high>>16<<12 | high&0xfff).UnixTime()), true
	case 7:
		return time.UnixMilli(int64(high >> 16)), true
	}
	return time.Time{}, false
}
