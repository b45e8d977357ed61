package job

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

// The records. Numbers in keys have 16 hex digits.
const (
	root          = Collection + "/"
	totalsKey     = root + "totals"
	jobPrefix     = root + "j/" // and an ID: a job
	payloadPrefix = root + "p/" // and an ID
	resultPrefix  = root + "r/" // and an ID
	parentsPrefix = root + "a/" // and an ID: its parents' IDs
	uniquePrefix  = root + "u/" // and a queue, a space and a key: an ID
	cronPrefix    = root + "c/" // and a schedule's name: its payload
	indexPrefix   = root + "i/" // and a queue, a space, a state and a place: nothing
	levelsPrefix  = root + "l/" // and a queue: its levels
	edgePrefix    = root + "e/" // and a parent, an edge's kind and a child: nothing

	// Each server's scheduler follows the records under scheduledPrefix.
	scheduledPrefix = root + "agenda/"
	queuePrefix     = scheduledPrefix + "q/" // and a name: a queue
	pausePrefix     = scheduledPrefix + "p/" // and a queue's name: a pause
	schedulePrefix  = scheduledPrefix + "s/" // and a name: a schedule
)

const hexDigits = 16

func hexOf(number int64) string {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(number))
	return hex.EncodeToString(raw[:])
}

// lastNumber reads the number at the end of a key.
func lastNumber(key string) int64 {
	// A damaged key names no job, which is reported.
	number, _ := strconv.ParseUint(key[max(0, len(key)-hexDigits):], 16, 64)
	return int64(number)
}

func jobKey(id int64) string { return jobPrefix + hexOf(id) }

func uniqueKey(queue string, unique []byte) string {
	return uniquePrefix + queue + " " + string(unique)
}

// A place is a job's position among those of its queue and state.
type place struct {
	At clock.Time `json:"at,omitempty"`
	ID int64      `json:"id,omitempty"`
}

func (p place) isBefore(other place) bool {
	return p.At < other.At || p.At == other.At && p.ID < other.ID
}

func indexKey(queue string, s state, p place) string {
	return indexPrefix + queue + " " + strconv.Itoa(int(s)) + hexOf(int64(p.At)) + hexOf(p.ID)
}

func placeIn(key string) place {
	return place{clock.Time(lastNumber(key[:len(key)-hexDigits])), lastNumber(key)}
}

// nameIn reads the name of a queue or a schedule. It has no space, which ends it in a key.
func nameIn(call *command.Call, arg *command.Arg) (string, error) {
	return checkName(call.Bytes(arg), arg)
}

func checkName(word []byte, arg *command.Arg) (string, error) {
	name := strings.TrimSpace(string(word))
	isBarred := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
	if name == "" || len(name) > longestName || !utf8.ValidString(name) || strings.ContainsFunc(name, isBarred) {
		return "", command.Errorf("a %s must have 1 to %d bytes of text, with no spaces, and '%s' does not",
			arg.Name, longestName, command.Excerpt([]byte(name)))
	}
	return name, nil
}
