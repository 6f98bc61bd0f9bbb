package db_test

import (
	"context"
	"flag"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// caseMultiplier multiplies the sizes of the randomized tests. Their seeds are fixed, so any value is reproducible.
var caseMultiplier = flag.Int("case-multiplier", 1, "multiply the number of cases that each randomized test tries")

// insertPoolRow adds a valid row to the pool. Two rows with the same ID conflict if their accounts differ.
func (f *fixture) insertPoolRow(date statement.Date, id, account string) {
	f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
	        VALUES ($1, $2, $3, 'EUR', 0, 0, 0)`, id, date, account)
}

// setProcessorCredits sets a Processor that assigns amount to every statement's credits.
func (f *fixture) setProcessorCredits(amount string) {
	f.setProcessor(func(s *statement.Statement) { s.Credits = statement.MustAmount(amount) })
}

// rejectAccount makes the Processor reject the statements of this account.
func (f *fixture) rejectAccount(account string) {
	f.setProcessor(func(s *statement.Statement) {
		if s.Account == account {
			s.Reject("not today")
		}
	})
}

// describeStatement returns a statement's account and credits, or "" if there is none.
func (f *fixture) describeStatement(id string) string {
	return f.QueryValue[string](`
		SELECT coalesce(max(account || ' ' || trim_scale(credits)), '')
		FROM daybook.statements
		WHERE id = $1`, id)
}

// deleteStatement simulates an accidental deletion of a statement.
func (f *fixture) deleteStatement(id string) {
	f.Exec(`DELETE FROM daybook.statements WHERE id = $1`, id)
}

// deleteWithoutCopy deletes a statement without storing a copy, as TRUNCATE and a deletion in format 1 do.
func (f *fixture) deleteWithoutCopy(id string) {
	f.Exec(`
		ALTER TABLE daybook.statements DISABLE TRIGGER keep_deleted;
		DELETE FROM daybook.statements WHERE id = '` + id + `';
		ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER keep_deleted`)
}

func (f *fixture) pruneDay(date statement.Date) int64 {
	rows, err := f.DB.PruneDay(f.Ctx, date, 100, true, model.Author{})
	f.NoError(err)
	return rows
}

func (f *fixture) verifyDay(date statement.Date) []db.DamagedStatement {
	findings, err := f.DB.VerifyDay(f.Ctx, date)
	f.NoError(err)
	return findings
}

// decideOldest closes the oldest open exception.
func (f *fixture) decideOldest(resolution string) error {
	return f.decideRow(f.QueryValue[int64](`SELECT min(seq) FROM daybook.exceptions WHERE resolution IS NULL`),
		resolution)
}

func (f *fixture) decideRow(row int64, resolution string) error {
	_, err := f.DB.DecideExceptions(f.Ctx, newDecision(resolution), row)
	return err
}

// waitForBlockOrResult waits until a session is blocked on a lock, or the buffered channel result has a value.
func (f *fixture) waitForBlockOrResult(result <-chan error) {
	f.WaitUntil("the operation blocks or returns", func() bool { return len(result) > 0 || f.HasLockWaiter() })
}

// waitForLockWaiter waits until a session is blocked on a lock.
func (f *fixture) waitForLockWaiter() { f.WaitUntil("a session blocks on a lock", f.HasLockWaiter) }

// connectAsOwner opens a session with the login of the fixture's DB, which may therefore terminate it.
func (f *fixture) connectAsOwner() *pgx.Conn {
	conn, err := pgx.Connect(f.Ctx, f.URL())
	f.NoError(err)
	f.T.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

var onCallAuthor = model.Author{Actor: "on-call", Reason: "a test"}

// newDecision returns a decision with this resolution.
func newDecision(resolution string) model.Decision {
	return model.Decision{
		Resolution: model.Resolution(resolution),
		Author:     onCallAuthor,
	}
}
