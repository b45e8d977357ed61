package app

import "runtime/debug"

// Version is the version that Go stamped into the binary: a tag, or one made from the commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
