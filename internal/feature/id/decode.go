package id

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/command"
)

const (
	timeFormat = "2006-01-02T15:04:05.000Z07:00"
	// longestText is far above any ID, time or layout.
	longestText = 256
)

func (ids *IDs) decodeID(call *command.Call) error {
	layout, err := ids.layoutOf(call)
	if err != nil {
		return err
	}
	text, format := strings.TrimSpace(call.Text(idArg)), formatOf(call)
	if id, err := uuid.Parse(text); err == nil && uuid.Validate(text) == nil { // Parse alone overlooks the braces.
		writeUUID(call.Reply, id)
		return nil
	}
	id, ok := format.parse(text)
	if !ok {
		return command.Errorf("'%s' is neither a UUID nor a 64-bit ID in FORMAT %s",
			command.Excerpt(call.Bytes(idArg)), formatNames[format])
	}
	parts, err := layout.Decode(int64(id))
	if err != nil {
		return err
	}

	reply, hasShard := call.Reply, layout.Shards() > 0
	if hasShard {
		reply.Map(6)
	} else {
		reply.Map(5)
	}
	reply.TextField("id", strconv.FormatUint(id, 10))
	writeTime(reply, parts.Time)
	reply.IntField("node", parts.Node)
	reply.IntField("seq", parts.Seq)
	if hasShard {
		reply.IntField("shard", parts.Shard)
	}
	return nil
}

func writeUUID(reply *command.Reply, id uuid.UUID) {
	made, hasTime := timeOfUUID(id)
	if hasTime {
		reply.Map(4)
	} else {
		reply.Map(2)
	}
	reply.TextField("id", id.String())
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

func writeTime(reply *command.Reply, t time.Time) {
	reply.TextField("time", t.UTC().Format(timeFormat))
	reply.IntField("unix_ms", t.UnixMilli())
}

func (ids *IDs) timeID(call *command.Call) error {
	layout, err := ids.layoutOf(call)
	if err != nil {
		return err
	}
	moment, err := generator.ParseTime(call.Text(timeArg))
	if err != nil {
		return err
	}
	id, err := layout.FirstID(moment)
	if err != nil {
		return err
	}
	formatOf(call).write(call.Reply, id)
	return nil
}

// layoutOf is the server's layout, as the request's options change it.
func (ids *IDs) layoutOf(call *command.Call) (generator.Layout, error) {
	layout := ids.layout
	for _, word := range call.Words {
		if len(word) > longestText {
			return layout, command.Errorf("'%s' is longer than %d bytes", command.Excerpt(word), longestText)
		}
	}
	if text := call.Text(layoutArg); call.Has(layoutArg) {
		var err error
		if layout, err = generator.ParseLayout(text); err != nil {
			return layout, err
		}
		if isPreset := !strings.Contains(text, ":"); !isPreset {
			layout = layout.WithEpoch(ids.layout.Epoch())
		}
	}
	if call.Has(epochArg) {
		epoch, err := generator.ParseTime(call.Text(epochArg))
		if err != nil {
			return layout, command.Errorf("EPOCH: %w", err)
		}
		layout = layout.WithEpoch(epoch)
	}
	return layout, nil
}
