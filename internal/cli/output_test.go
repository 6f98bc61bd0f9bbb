package cli

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOutput(t *testing.T) {
	t.Run("escapes_control_characters", func(t *testing.T) {
		const controlText = "é\x1b[2J\u009b\u202e\r\n\U000e0041"
		for _, asJSON := range []bool{false, true} {
			var out bytes.Buffer
			a := &app{stdout: &out, stderr: &out, jsonOutput: asJSON}
			require.NoError(t, printResult(a, controlText, func(out *textOutput) {
				out.printLine("%s", controlText)
				printTable(out, []string{controlText}, func(s string) []string { return []string{s} }, "id")
			}))
			if asJSON {
				var decoded string
				require.NoError(t, json.Unmarshal(out.Bytes(), &decoded))
				require.Equal(t, controlText, decoded)
			}
			a.logf("%s", controlText)
			require.Contains(t, out.String(), "é")
			require.False(t, bytes.ContainsAny(out.Bytes(), "\x1b\u009b\u202e\r\U000e0041"), out.String())
		}
	})
}
