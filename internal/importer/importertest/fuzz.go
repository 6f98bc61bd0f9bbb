package importertest

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/importer"
)

// Fuzz checks that every input either fails with an error message under 20,000 bytes, or produces statements that
// PostgreSQL can store.
func Fuzz(f *testing.F, seeds ...string) {
	f.Helper()
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		statements, _, err := Read(text, importer.Options{})
		if err != nil {
			require.ErrorAs(t, err, new(*importer.Error))
			require.Less(t, len(err.Error()), 20_000)
		}
		for _, s := range statements {
			require.NotEmpty(t, strings.TrimSpace(s.ID))
			require.False(t, s.Date.IsZero())
			require.NoError(t, details.Check(s.Details))
			if !strings.Contains(text, "\ufffd") && !strings.Contains(text, "\\") && !strings.Contains(text, "&#") {
				require.NotContains(t, s.ID+s.Account+s.Region+string(s.Details), "\ufffd")
			}
			for _, field := range []string{s.ID, s.Account, s.Currency, s.Region, s.Invalid} {
				require.True(t, utf8.ValidString(field) && !strings.Contains(field, "\x00"), "%q", field)
			}
		}
	})
}
