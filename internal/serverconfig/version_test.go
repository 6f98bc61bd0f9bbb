package serverconfig

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGetDaybookVersion(t *testing.T) {
	commit := []debug.BuildSetting{{Key: "vcs.revision", Value: "abc123"}, {Key: "vcs.modified", Value: "false"}}
	dirty := []debug.BuildSetting{commit[0], {Key: "vcs.modified", Value: "true"}}
	newMainBuildInfo := func(version string, settings []debug.BuildSetting) debug.BuildInfo {
		return debug.BuildInfo{Main: debug.Module{Path: modulePath, Version: version}, Settings: settings}
	}
	newDependencyBuildInfo := func(replace *debug.Module) debug.BuildInfo {
		return debug.BuildInfo{
			Main: debug.Module{Path: "example.com/worker", Version: "v9.0.0"}, Settings: commit,
			Deps: []*debug.Module{{Path: modulePath, Version: "v1.2.0", Replace: replace}},
		}
	}
	for _, c := range []struct {
		info     debug.BuildInfo
		expected string
	}{
		{newMainBuildInfo("v1.2.0", commit), "v1.2.0"},
		{newMainBuildInfo("(devel)", commit), "abc123"},
		{newMainBuildInfo("(devel)", dirty), "abc123+dirty"},
		{newMainBuildInfo("(devel)", nil), "(devel)"},
		{debug.BuildInfo{}, "(devel)"},
		{newDependencyBuildInfo(nil), "v1.2.0"},
		{newDependencyBuildInfo(&debug.Module{Path: "example.com/fork", Version: "v1.2.1"}), "v1.2.1"},
		{newDependencyBuildInfo(&debug.Module{Path: "../daybook", Version: "(devel)"}), "(devel)"},
	} {
		require.Equal(t, c.expected, getDaybookVersion(&c.info), "%+v", c.info)
	}
}
