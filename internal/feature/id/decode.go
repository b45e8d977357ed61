package id

import (
	"strconv"
	"strings"
	"time"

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
	text, format := call.Text(idArg), format(call.Int(writtenArg))
	if format != typeID { // Its specification refuses blanks.
		text = strings.TrimSpace(text)
	}
	id, isNumber := format.parse(text)
	switch {
	case decodeUUID(call.Reply, text):
		return nil
	case isNumber:
		return writeParts(call.Reply, layout, id)
	case format != typeID && decodeULID(call.Reply, text), decodeTypeID(call.Reply, text):
		return nil
	case format > base62:
		return command.Errorf("'%s' is not a %s", command.Excerpt(call.Bytes(idArg)), formatNames[format])
	}
	return command.Errorf("'%s' is neither a UUID nor a 64-bit ID in FORMAT %s, nor a ULID or a TypeID%s",
		command.Excerpt(call.Bytes(idArg)), formatNames[format], suggestFormat(text))
}

// suggestFormat ends an error with a FORMAT in which a text is an ID, if there is one.
func suggestFormat(text string) string {
	_, isHex := hexadecimal.parse(text)
	_, isBase62 := base62.parse(text)
	switch {
	case isHex && len(text) > base62Length:
		return "; try FORMAT HEX"
	case isBase62:
		return "; try FORMAT BASE62"
	}
	return ""
}

func writeParts(reply *command.Reply, layout generator.Layout, id uint64) error {
	parts, err := layout.Decode(int64(id))
	if err != nil {
		return err
	}

	hasShard := layout.Shards() > 0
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
	if call.Has(layoutArg) {
		text := call.Text(layoutArg)
		var err error
		layout, err = generator.ParseLayout(text)
		if err != nil {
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
