package feed_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/feed"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func (f *fixture) readPendingChanges() (changes []feed.Change) {
	collect := func(_ context.Context, _ pgx.Tx, page []feed.Change) error {
		changes = append(changes, page...)
		return nil
	}
	f.NoError(feed.Consumer{DB: f.SQL, Name: "c", Handle: collect, PageSize: 2}.CatchUp(f.Ctx))
	return changes
}

// replaceStatement inserts a conflicting pool row for the ID "a", and resolves the conflict as "replaced".
func (f *fixture) replaceStatement(credits string) {
	f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, details)
	        VALUES ('a', $1, 'acct', 'KWD', 1, $2::text::numeric, 0, '{"n": 1.50}')`, date, credits)
	f.runPass()
	conflict := f.QueryValue[int64](`SELECT seq FROM daybook.exceptions WHERE resolution IS NULL`)
	_, err := f.DB.DecideExceptions(
		f.Ctx,
		model.Decision{Resolution: "replaced", Author: model.Author{Actor: "on-call", Reason: "a test"}},
		conflict,
	)
	f.NoError(err)
}

func formatStatement(s *statement.Statement) string {
	if s == nil {
		return "none"
	}
	return fmt.Sprintf("%s|%s|%s|%s|%s|%s|%s|%s|%s|%s",
		s.ID, s.Date, s.Account, s.Currency, s.Region, s.Opening, s.Credits, s.Debits, s.Closing, string(s.Details))
}

func TestChange(t *testing.T) {
	t.Parallel()
	t.Run("has_exact_statement_and_previous", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, region, opening, credits, debits)
	        VALUES ('a', $1, 'acct', 'KWD', 'eu', -90071992547409930.001, 0.003, 0.001)`, date)
		f.runPass()
		f.replaceStatement("2.5")
		_, err := f.DB.VoidStatements(f.Ctx, []string{"a"}, model.Author{Actor: "on-call", Reason: "a test"})
		f.NoError(err)

		var actual []string
		for _, c := range f.readPendingChanges() {
			actual = append(
				actual,
				fmt.Sprint(
					c.Kind,
					" ",
					c.Version,
					" ",
					formatStatement(&c.Statement),
					" ",
					formatStatement(c.Previous),
				),
			)
		}
		const first = "a|2026-01-15|acct|KWD|eu|-90071992547409930.001|0.003|0.001|-90071992547409929.999|"
		const second = `a|2026-01-15|acct|KWD||1|2.5|0|3.5|{"n": 1.50}`
		f.Equal([]string{
			"recorded 1 " + first + " none",
			"settled 0 |2026-01-15|||||||| none",
			"settled 0 |2026-01-15|||||||| none",
			"replaced 2 " + second + " " + first,
			"removed 3 a|2026-01-15|||||||| " + second,
		}, actual)
	})

	t.Run("unrepresentable_amount_is_unset_but_preserved_in_json", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
	        VALUES ('a', $1, '<acct>', 'KWD', 1e25, 5, 0, 1e25 + 5)`, date)
		f.replaceStatement("2")

		changes := f.readPendingChanges()
		replaced := changes[len(changes)-1]
		f.Equal("a|2026-01-15|<acct>|KWD|||5|0||", formatStatement(replaced.Previous))
		var line strings.Builder
		f.NoError(replaced.WriteJSON(&line))
		f.Contains(
			line.String(),
			`"account":"<acct>","currency":"KWD","opening":"10000000000000000000000000","credits":"5"`,
		)
	})
}
