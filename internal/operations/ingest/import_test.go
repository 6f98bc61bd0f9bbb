package ingest

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/operations/optest"
)

const csvHeader = "id,business_date,account,currency,opening,credits,debits\n"

func newStdinInput(rows string) ImportInput {
	return ImportInput{Paths: []string{"-"}, Stdin: strings.NewReader(csvHeader + rows), Actor: "a test"}
}

func TestInspectFiles(t *testing.T) {
	t.Run("warns_of_invalid_statements_and_future_dates", func(t *testing.T) {
		files, err := InspectFiles(
			t.Context(),
			newStdinInput("a,2026-01-15,acct,EUR,1,0,0\nb,2962-01-15,acct,ZZZ,1,0,0\n"),
		)
		require.NoError(t, err)
		require.Len(t, files, 1)
		require.Len(t, files[0].Examples, 2)
		require.Equal(t, 1, files[0].Invalid)
		require.Contains(t, strings.Join(files[0].Warnings, "\n"), "1 statement dated far in the future (2962-01-15)")
	})

	t.Run("fails_on_canceled_input", func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		interrupt()
		_, err := InspectFiles(ctx, newStdinInput("a,2026-01-15,acct,EUR,1,0,0\n"))
		require.ErrorContains(t, err, context.Canceled.Error())
	})
}

func TestImportFiles(t *testing.T) {
	t.Parallel()

	t.Run("imports_nothing_if_any_file_is_unreadable", func(t *testing.T) {
		f := optest.NewFixture(t)
		in := newStdinInput("a,2026-01-15,acct,EUR,1,0,0\n")
		in.Paths = append(in.Paths, t.TempDir())
		_, err := ImportFiles(f.Ctx, f.Deployment, in)
		optest.RequireInputError(f.Assertions, err, "nothing was imported")
		f.Zero(f.GetDay(optest.Jan15).Pool)
	})
}
