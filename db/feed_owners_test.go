package db_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
)

// createTeamRoles returns a new role, whose name needs quoting, and a role that is a member of it and of
// daybook_consumer.
func (f *fixture) createTeamRoles(name string) (team, member string) {
	team = f.Name + " " + name
	member = team + " Member"
	f.Exec(fmt.Sprintf(`CREATE ROLE %q; CREATE ROLE %q IN ROLE %[1]q, daybook_consumer`, team, member))
	return team, member
}

// execAs runs a statement after "SET LOCAL ROLE" or "SET LOCAL SESSION AUTHORIZATION", which simulates a login.
func (f *fixture) execAs(set, role, sql string, args ...any) error {
	return pgx.BeginFunc(f.Ctx, f.SQL, func(tx pgx.Tx) error {
		_, err := tx.Exec(f.Ctx, fmt.Sprintf(`SET LOCAL %s %q`, set, role))
		f.NoError(err)
		_, err = tx.Exec(f.Ctx, sql, args...)
		return err
	})
}

const sessionAuthorization = "SESSION AUTHORIZATION"

func TestConsumerOwner(t *testing.T) {
	t.Parallel()

	t.Run("restricts_reads_to_members_and_operators", func(t *testing.T) {
		f := newFixture(t)
		f.NoError(f.DB.CreateRoles(f.Ctx))
		billing, member := f.createTeamRoles("billing")
		_, nonMember := f.createTeamRoles("tax")
		f.NoError(
			f.execAs(sessionAuthorization, member,
				`SELECT daybook.subscribe('owned', owner => $1), daybook.subscribe('open')`, billing),
		)
		for _, id := range []string{"a", "b", "c", "d"} {
			f.insertPoolRow(testDate, id, "acct")
		}
		f.runFullPass(testDate)

		for _, set := range []string{sessionAuthorization, "ROLE"} {
			for _, function := range []string{"next_changes", "peek_changes"} {
				read := `SELECT daybook.` + function + `($1, 1)`
				f.ErrorContains(f.execAs(set, nonMember, read, "owned"),
					`consumer "owned" is only for members of the role`)
				f.NoError(f.execAs(set, nonMember, read, "open"))
				f.NoError(f.execAs(set, member, read, "owned"))
				f.NoError(f.execAs(set, "daybook_operator", read, "owned"))
			}
		}
		f.ErrorContains(f.execAs(sessionAuthorization, nonMember, `SELECT daybook.read_page('owned', 1, true)`),
			"permission denied")
		f.Equal([]string{"settled"}, f.readChanges("owned", 10), "the four permitted reads consumed one change each")

		f.Exec(fmt.Sprintf(`DROP ROLE %q`, billing))
		f.ErrorContains(f.execAs(sessionAuthorization, member, `SELECT daybook.next_changes('owned')`),
			"is only for members")
		f.NoError(f.execAs(sessionAuthorization, "daybook_operator", `SELECT daybook.next_changes('owned')`))
	})

	t.Run("only_operator_can_change_it", func(t *testing.T) {
		f := newFixture(t)
		f.NoError(f.DB.CreateRoles(f.Ctx))
		billing, billingMember := f.createTeamRoles("billing")
		tax, taxMember := f.createTeamRoles("tax")
		subscribe := func(role, owner string) error {
			return f.execAs(sessionAuthorization, role, `SELECT daybook.subscribe('c', NULL, nullif($1, ''))`, owner)
		}
		f.ErrorContains(subscribe(billingMember, "no such role"), `there is no role "no such role"`)
		f.ErrorContains(subscribe(billingMember, tax), "is only for members", "it could not read its own consumer")
		f.NoError(subscribe(billingMember, ""))
		f.insertPoolRow(testDate, "a", "acct")
		f.runFullPass(testDate)

		f.ErrorContains(subscribe(taxMember, tax), "an operator can change that")
		f.NoError(subscribe("daybook_operator", billing))
		f.NoError(subscribe(billingMember, billing))
		f.NoError(subscribe(billingMember, ""))
		f.ErrorContains(subscribe(taxMember, tax), "is only for members")
		f.ErrorContains(subscribe(taxMember, ""), "is only for members")

		consumers, err := f.DB.ListConsumers(f.Ctx)
		f.NoError(err)
		f.Equal(billing, consumers[0].Owner)
		f.EqualValues(2, consumers[0].Lag, "the read position must not change")
		f.Equal(
			[]string{"add consumer c", "set consumer owner c to " + billing},
			f.QueryValue[[]string](
				`SELECT array_agg(act || ' ' || subject) FROM daybook.audit_log WHERE act LIKE '%consumer%'`,
			),
		)
	})

	t.Run("concurrent_subscribe_with_other_owner_fails", func(t *testing.T) {
		f := newFixture(t)
		f.NoError(f.DB.CreateRoles(f.Ctx))
		billing, billingMember := f.createTeamRoles("billing")
		commit := f.execWithDeferredCommit(`SELECT daybook.subscribe('c')`)
		second := make(chan error, 1)
		go func() {
			second <- f.execAs(sessionAuthorization, billingMember,
				`SELECT daybook.subscribe('c', owner => $1)`, billing)
		}()
		f.waitForLockWaiter()
		commit()
		f.ErrorContains(<-second, "already exists")
	})
}
