package sandbox

import (
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

// readShebang reads a first line such as "#!lua flags=no-writes", if there
// is one. The code keeps the line break, so that its lines keep their numbers.
func readShebang(source string) (code string, isReadOnly bool, err error) {
	if !strings.HasPrefix(source, "#!") {
		return source, false, nil
	}
	end := strings.IndexByte(source, '\n')
	if end < 0 {
		return "", false, command.Errorf("Invalid script shebang")
	}
	words := strings.Fields(source[:end])
	if words[0] != "#!lua" {
		return "", false, command.Errorf("Unexpected engine in script shebang: %s", command.Excerpt([]byte(words[0])))
	}
	for _, option := range words[1:] {
		flags, isFlags := strings.CutPrefix(option, "flags=")
		if !isFlags {
			return "", false, command.Errorf("Unknown lua shebang option: %s", command.Excerpt([]byte(option)))
		}
		for flag := range strings.FieldsFuncSeq(flags, func(r rune) bool { return r == ',' }) {
			switch flag {
			case "no-writes":
				isReadOnly = true
			case "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
				// These are for states that this server is never in.
			default:
				return "", false, command.Errorf("Unexpected flag in script shebang: %s", command.Excerpt([]byte(flag)))
			}
		}
	}
	return source[end:], isReadOnly, nil
}
