// Package version names the build.
package version

import (
	"runtime/debug"
	"sync"
)

// release is set by the linker in release builds.
var release string

// String returns the release, else the module version that Go recorded, else "dev".
func String() string { return find() }

var find = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
})
