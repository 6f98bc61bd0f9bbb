package worker

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/serverconfig"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/statement"
)

func TestOptions(t *testing.T) {
	t.Run("applies_defaults", func(t *testing.T) {
		o, err := Options{}.withDefaults()
		require.NoError(t, err)
		require.NotNil(t, o.Logger)
		require.Equal(
			t,
			Options{Region: "default", Release: serverconfig.GetRelease(), Concurrency: 2, Logger: o.Logger},
			o,
		)
	})

	t.Run("accepts_boundary_values", func(t *testing.T) {
		for _, input := range []Options{
			{Region: "eu-West_1.a", Release: "v1.2.3 (été)", Concurrency: 1},
			{Region: strings.Repeat("r", 63), Release: strings.Repeat("v", 200), Concurrency: 1000},
		} {
			actual, err := input.withDefaults()
			require.NoError(t, err)
			input.Logger = actual.Logger
			require.Equal(t, input, actual)
		}
	})

	t.Run("rejects_out_of_range_values", func(t *testing.T) {
		for expected, cases := range map[string][]Options{
			"invalid region": {
				{Region: strings.Repeat("r", 64)}, {Region: "-eu"}, {Region: "a b"}, {Region: "a@b"},
			},
			"invalid release name": {{Release: strings.Repeat("v", 201)}, {Release: "v1\n"}, {Release: "v\xff"}},
			"from 1 to 1000":       {{Concurrency: -1}, {Concurrency: 1001}},
			"DAYBOOK_WEBHOOK_URL":  {{WebhookURL: "not a URL"}},
		} {
			for _, o := range cases {
				_, err := o.withDefaults()
				require.ErrorContains(t, err, expected, "%+v", o)
			}
		}
	})
}

type ledger struct{}

func (ledger) listStatements(context.Context, statement.Date, func(*statement.Statement) error) error {
	return nil
}

func TestSelectSource(t *testing.T) {
	source, err := selectSource(nil, nil)
	require.NoError(t, err)
	require.Nil(t, source)

	source, err = selectSource(ledger{}.listStatements, nil)
	require.NoError(t, err)
	require.NotNil(t, source)
	require.Equal(t, "github.com/daybook/daybook/internal/worker.ledger.listStatements", source.Origin.Name)

	source, err = selectSource(nil, new(sqlsource.Query))
	require.NoError(t, err)
	require.NotNil(t, source)
	require.Equal(t, "DAYBOOK_SOURCE_QUERY", source.Origin.Name)

	_, err = selectSource(ledger{}.listStatements, new(sqlsource.Query))
	require.ErrorContains(t, err, "unset DAYBOOK_SOURCE_QUERY")
}
