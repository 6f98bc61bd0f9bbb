package importer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer/importertest"
)

func TestInvalidReasons(t *testing.T) {
	// The reason why a reader marks a statement as invalid is stored in the pool, and is part of the row's digest. If
	// it were reworded, a file that is imported again would conflict with its own earlier import.
	t.Run("match_stored_text", func(t *testing.T) {
		const (
			entry     = "2601150115C2,50NTRFNONREF"
			firstPage = ":20:X\n:25:A\n:28C:7/1\n:60F:C260114EUR10,\n:62M:C260115EUR10,\n"
			lastPage  = ":20:Y\n:25:A\n:28C:7/2\n:60M:C260115EUR10,\n:62F:C260115EUR10,\n"
		)
		swift := func(pairs ...string) string { return importertest.ReplacePairs(t, smallMT940, pairs...) }
		xml := func(pairs ...string) string {
			return importertest.ReplacePairs(t, importertest.LoadFile(t, camtFile), pairs...)
		}
		paged := func(number, last string) string {
			pagination := "<StmtPgntn><PgNb>" + number + "</PgNb><LastPgInd>" + last + "</LastPgInd></StmtPgntn>"
			return xml("<Id>MSG-0001-A</Id>", pagination)
		}
		middlePage := importertest.ReplacePairs(t, lastPage, ":62F:", ":62M:")
		for _, c := range []struct{ file, reason string }{
			{swift("EUR12", "USD12"), `mixes currencies: "EUR" and "USD"`},
			{swift(":60F:C260114EUR10,00\n", ""), "has no opening balance"},
			{swift(":62F:C260115EUR12,50\n", ""), "has no closing balance"},
			{swift("C260114", "C260116"), "closes on 2026-01-15, before it opens on 2026-01-16"},

			{firstPage, "a page is missing: the statement closes with an interim balance"},
			{lastPage, "a page is missing: the statement opens with an interim balance"},
			{paged("2", "true"), "a page is missing: the statement begins on page 2"},
			{paged("1", "false"), "a page is missing: the statement ends on a page that is not the last"},
			{firstPage + importertest.ReplacePairs(t, lastPage, "7/2", "7/3"),
				"a page is missing or repeated: page 3, on line 7, follows page 1"},
			{firstPage + importertest.ReplacePairs(t, lastPage, "EUR10", "EUR11"),
				"a page is missing or repeated: one closes with 10, and the next, on line 7, opens with 11"},
			{firstPage + middlePage + lastPage, "page 2 is repeated"},

			{swift("C260114EUR10,00", "x"), `line 3: field :60F: "x" is not a balance such as C260115EUR1234,56`},
			{swift("C260114EUR10,00", "D260114EUR-1,"),
				`line 3: field :60F: "D260114EUR-1," is both a debit and negative, which may mean either sign`},
			{swift("C260114", "C261314"), `line 3: field :60F: "261314" is not a date`},
			{swift("10,00", "1.000"), `line 3: field :60F: "1.000" has no decimal comma, and may stand for thousands`},
			{swift("10,00", "123456789012345678901,"),
				`line 3: field :60F: "123456789012345678901" has more than 20 digits before the point or 18 after it`},
			{swift(entry, "x"), `line 4: field :61: "x" is not an entry such as 2601150115D12,50NTRFNONREF`},
			{swift(":86:Rent", ":60F:x"), `line 5: field :60F: "x" is a second opening balance`},
			{swift("C260115", "C000000"), `line 6: field :62F: "C000000EUR12,50" has no date`},
			{swift("-\n", ":61:x\n"), `line 7: field :61: "x" comes after the closing balance`},

			{xml("100.125", "x"), `line 11: Ntry/Amt "x" is not an amount`},
			{xml("100.125", "-1"), "line 11: Ntry/Amt -1 is negative, but marked CRDT"},
			{xml("DBIT", "D"), `line 8: Bal/CdtDbtInd "D" is neither CRDT nor DBIT`},
			{xml("2026-01-14", "x"), `line 8: Dt "x" is not a date written as YYYY-MM-DD`},
			{xml("CLAV", "CLBD", "2026-01-16<", "2026-01-15<"), "has two CLBD balances for 2026-01-15: 1 and 87.625"},
		} {
			var reasons []string
			for _, s := range importertest.MustRead(t, c.file) {
				reasons = append(reasons, s.Invalid)
			}
			require.Contains(t, reasons, c.reason)
		}
	})
}
