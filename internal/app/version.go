package app

import "runtime/debug"

// releaseVersion is set by the linker, in a package's build.
var releaseVersion string

// Version is that of the package, or else the one that Go stamped into the binary: a tag, or one made from the commit.
func Version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
