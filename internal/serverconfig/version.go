package serverconfig

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/daybook/daybook/db"
)

const (
	modulePath = "github.com/daybook/daybook"
	// develVersion is the version that the toolchain records for a module whose version is unknown.
	develVersion = "(devel)"
)

// FormatVersion returns the text that --version prints after the program name: the Daybook version in this program, and
// the schema version that it requires.
func FormatVersion() string {
	return fmt.Sprintf("%s (needs schema version %d)", getDaybookVersion(readBuildInfo()), db.SchemaVersion)
}

// GetRelease identifies the running program, as MODULE@VERSION. If the program was built in a git checkout, the version
// includes the commit.
func GetRelease() string {
	info := readBuildInfo()
	return cmp.Or(info.Main.Path, info.Path, "(unknown)") + "@" + getMainVersion(info)
}

func readBuildInfo() *debug.BuildInfo {
	info, _ := debug.ReadBuildInfo() // it is nil in a program that was built without modules
	return cmp.Or(info, new(debug.BuildInfo))
}

// getDaybookVersion returns the version of this module, which is a dependency in a custom worker.
func getDaybookVersion(info *debug.BuildInfo) string {
	for _, dependency := range info.Deps {
		if dependency.Path == modulePath {
			return cmp.Or(cmp.Or(dependency.Replace, dependency).Version, develVersion)
		}
	}
	return getMainVersion(info)
}

// getMainVersion returns the version of the main module or, if it has none, its commit. The toolchain records only the
// commit for a module that is in a subdirectory of its repository, or in a workspace.
func getMainVersion(info *debug.BuildInfo) string {
	if version := cmp.Or(info.Main.Version, develVersion); version != develVersion {
		return version
	}
	revision := slices.IndexFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "vcs.revision" })
	switch {
	case revision < 0:
		return develVersion
	case slices.Contains(info.Settings, debug.BuildSetting{Key: "vcs.modified", Value: "true"}):
		return info.Settings[revision].Value + "+dirty"
	}
	return info.Settings[revision].Value
}
