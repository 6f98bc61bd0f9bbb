package camt_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
)

const camtFile = "testdata/statements.xml"

func TestCamt(t *testing.T) {
	t.Run("sums_booked_entries_by_direction", func(t *testing.T) {
		statements := importertest.MustRead(t, importertest.LoadFile(t, camtFile))
		require.Len(t, statements, 2)
		for _, s := range statements {
			require.Empty(t, s.Invalid)
			require.NoError(t, s.Check())
			require.Equal(t, "2026-01-15", s.Date.String())
		}
		require.Equal(t, "BH67BMAG00001299123456:BHD:2026-01-14:2026-01-15:7", statements[0].ID)
		require.Equal(t, "BHD -10.5 + 100.125 - 2 = 87.625", statements[0].FormatAmounts())
		require.JSONEq(t, `{"entries":[
		{"amount":"100.125","booking_date":"2026-01-15","reference":"B1","text":"Café & Co",
			"more":{"NtryDtls":{"TxDtls":[{"Amt":"200.00 USD"},{"Amt":"66.00 USD"}]}}},
		{"amount":"-2","reversal":true},
		{"amount":"-999","status":"PDNG"}
	]}`, string(statements[0].Details))
		require.Equal(t, "JP%3A1180:JPY:2026-01-15:2026-01-15:DAILY", statements[1].ID)
		require.Equal(t, "JPY 500 + 0 - 0 = 500", statements[1].FormatAmounts())
	})

	t.Run("parses_resubmitted_statement_identically", func(t *testing.T) {
		first := importertest.LoadFile(t, camtFile)
		for name, resubmitted := range map[string]string{
			"message ID and time": importertest.ReplacePairs(t, first, "MSG-0001", "MSG-0002", "2026-01-16T02",
				"2026-01-19T09"),
			"version .02": importertest.ReplacePairs(t, first,
				"001.08", "001.02", "<Sts><Cd>", "<Sts>", "</Cd></Sts>", "</Sts>"),
			"prefixes": regexp.MustCompile(`<(/?)(\w)`).ReplaceAllString(first, "<${1}c:$2"),
			"envelope": importertest.ReplacePairs(t, first,
				"<Document", "<Envelope><AppHdr/><Document", "</Document>", "</Document></Envelope>"),
			"ISO-8859-1": importertest.EncodeText(t, charmap.ISO8859_1,
				importertest.ReplacePairs(t, first, "UTF-8", "ISO-8859-1")),
		} {
			require.Equal(t, importertest.MustRead(t, first), importertest.MustRead(t, resubmitted), name)
		}
	})

	t.Run("marks_malformed_statement_invalid_and_continues", func(t *testing.T) {
		const balance = `</Cd></CdOrPrtry></Tp><Amt Ccy="BHD">1</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>`
		for expected, pair := range map[string][2]string{
			"mixes currencies":                             {`"BHD">2<`, `"USD">2<`},
			"has no opening balance":                       {"PRCD", "OPAV"},
			`line 11: Ntry/Amt "100,125" is not an amount`: {"100.125", "100,125"},
			`line 8: Bal/CdtDbtInd "D" is neither`:         {"DBIT", "D"},
			"negative, but marked CRDT":                    {"100.125", "-100.125"},
			`line 8: Dt "14.01.2026" is not a date`:        {"2026-01-14", "14.01.2026"},

			"has two CLBD balances": {"CLAV" + balance + "2026-01-16", "CLBD" + balance + "2026-01-15"},
			"a page is missing":     {"PRCD</Cd></CdOrPrtry>", "PRCD</Cd></CdOrPrtry><SubTp><Cd>INTM</Cd></SubTp>"},
		} {
			statements := importertest.MustRead(
				t,
				importertest.ReplacePairs(t, importertest.LoadFile(t, camtFile), pair[0], pair[1]),
			)
			require.Contains(t, statements[0].Invalid, expected)
			require.Empty(t, statements[1].Invalid)
		}
	})

	t.Run("rejects_unparsable_file_with_reason", func(t *testing.T) {
		for expected, pair := range map[string][2]string{
			"line 15: the XML is not valid": {"&amp;", "&"},
			"truncated":                     {"</Document>", ""},
			"names no account":              {"IBAN", "Nm"},
		} {
			text := importertest.ReplacePairs(t, importertest.LoadFile(t, camtFile), pair[0], pair[1])
			require.Contains(t, importertest.RequireReadError(t, text), expected)
		}
	})
}

func TestCamtPagination(t *testing.T) {
	t.Run("joins_pages_by_interim_balance", func(t *testing.T) {
		buildPage := func(openingCode string, opening int, closingCode string) string {
			const amount = `<Amt Ccy="EUR">%d</Amt><CdtDbtInd>CRDT</CdtDbtInd>`
			const balance = `<Bal><Tp><CdOrPrtry><Cd>%s</Cd></CdOrPrtry></Tp>` + amount +
				`<Dt><Dt>2026-01-15</Dt></Dt></Bal>`
			return fmt.Sprintf(`<Document><BkToCstmrStmt><Stmt><Id>S</Id><Acct><Id><IBAN>A</IBAN></Id></Acct>`+
				balance+balance+`<Ntry>`+amount+`</Ntry></Stmt></BkToCstmrStmt></Document>`,
				openingCode, opening, closingCode, opening+5, 5)
		}
		statements := importertest.MustRead(
			t,
			buildPage("OPBD", 0, "ITBD")+buildPage("ITBD", 5, "ITBD")+buildPage("ITBD", 10, "CLBD"),
		)
		require.Len(t, statements, 1)
		require.Empty(t, statements[0].Invalid)
		require.Equal(t, "EUR 0 + 15 - 0 = 15", statements[0].FormatAmounts())
	})

	t.Run("joins_numbered_pages_or_marks_invalid", func(t *testing.T) {
		pagination := func(element string, number int, last bool) string {
			return fmt.Sprintf(`<%s><PgNb>%d</PgNb><LastPgInd>%t</LastPgInd></%[1]s>`, element, number, last)
		}
		buildMessage := func(number int, last bool, statements ...string) string {
			return `<Document><BkToCstmrStmt><GrpHdr>` + pagination("MsgPgntn", number, last) + `</GrpHdr>` +
				strings.Join(statements, "") + `</BkToCstmrStmt></Document>`
		}
		buildStmt := func(account, opening, closing string) string {
			return buildStatementXML(account, "", opening, closing)
		}
		buildPagedStmt := func(number int, last bool, opening, closing string) string {
			return buildStatementXML("A", pagination("StmtPgntn", number, last), opening, closing)
		}
		for _, c := range []struct{ name, text, expected string }{
			{"one page", buildMessage(1, true, buildStmt("A", "0", "5")), "A 0 5"},
			{"two pages", buildMessage(1, false, buildStmt("A", "0", "5")) +
				buildMessage(2, true, buildStmt("A", "5", "10")), "A 0 10"},
			{"each with the statement's balances",
				buildMessage(1, false, buildStmt("A", "0", "10")) + buildMessage(2, true, buildStmt("A", "0", "10")),
				"A 0 10"},
			{"no balances between",
				buildMessage(1, false, buildStmt("A", "0", "")) + buildMessage(2, false, buildStmt("A", "", "")) +
					buildMessage(3, true, buildStmt("A", "", "15")), "A 0 15"},
			{"statement-level pagination", buildMessage(1, true, buildPagedStmt(1, false, "0", "5"),
				buildPagedStmt(2, true, "5", "10")), "A 0 10"},
			{"between other statements", buildMessage(1, false, buildStmt("B", "0", "5"), buildStmt("A", "0", "5")) +
				buildMessage(2, true, buildStmt("A", "5", "10"), buildStmt("C", "0", "5")), "B 0 5, A 0 10, C 0 5"},
			{"page break between statements",
				buildMessage(1, false, buildStmt("A", "0", "5")) + buildMessage(2, true, buildStmt("B", "0", "5")),
				"A 0 5, B 0 5"},
			{"two interleaved",
				buildMessage(1, false, buildStmt("A", "0", "5")) + buildMessage(1, false, buildStmt("B", "0", "5")) +
					buildMessage(2, true, buildStmt("A", "5", "10")) + buildMessage(2, true, buildStmt("B", "5", "10")),
				"A 0 10, B 0 10"},
			{"two on both pages", buildMessage(1, false, buildStmt("A", "0", "5"), buildStmt("B", "0", "5")) +
				buildMessage(2, true, buildStmt("A", "5", "10"), buildStmt("B", "5", "10")), "A 0 10, B 0 10"},
			{"an ID for each", buildMessage(1, false, buildStmt("A", "0", "5")) +
				buildMessage(2, true, importertest.ReplacePairs(t, buildStmt("A", "5", "10"), ">S<", ">T<")), "A 0 10"},
			{"counted from 0", buildMessage(0, false, buildStmt("A", "0", "5")) +
				buildMessage(1, true, buildStmt("A", "5", "10")), "A 0 10"},
			{"balances on the last", buildMessage(1, false, buildStmt("A", "", "")) +
				buildMessage(2, true, buildStmt("A", "0", "10")), "A 0 10"},
			{"a running closing", buildMessage(1, false, buildStmt("A", "0", "5")) +
				buildMessage(2, true, buildStmt("A", "0", "10")), "A 0 10"},
			{"an empty last page", buildMessage(1, false, buildStmt("A", "0", "5")) + buildMessage(2, true), "A 0 5"},
			{"another message's page", buildMessage(1, false, buildStmt("A", "0", "5")) +
				importertest.ReplacePairs(t, buildMessage(2, true, buildStmt("B", "5", "10")),
					"<GrpHdr>", "<GrpHdr><MsgId>N</MsgId><CreDtTm>2026-02-15</CreDtTm>"), "A invalid, B invalid"},
			{"first page only",
				buildMessage(1, false, buildStmt("B", "0", "5"), buildStmt("A", "0", "5")), "B 0 5, A invalid"},
			{"first statement-level page only", buildMessage(1, true, buildPagedStmt(1, false, "0", "5")), "A invalid"},
			{"last page only",
				buildMessage(2, true, buildStmt("A", "5", "10"), buildStmt("B", "0", "5")), "A invalid, B 0 5"},
			{"missing page", buildMessage(1, false, buildStmt("A", "0", "")) +
				buildMessage(3, true, buildStmt("A", "", "10")), "A invalid"},
		} {
			var actual []string
			for _, s := range importertest.MustRead(t, c.text) {
				if s.Invalid != "" {
					require.Contains(t, s.Invalid, "a page is missing", c.name)
					actual = append(actual, s.Account+" invalid")
					continue
				}
				require.NoError(t, s.Check(), c.name)
				require.Equal(t, s.Account+":EUR:2026-01-15:2026-01-15:S", s.ID, c.name)
				actual = append(actual, fmt.Sprint(s.Account, " ", s.Opening, " ", s.Closing))
			}
			require.ElementsMatch(t, strings.Split(c.expected, ", "), actual, c.name)
		}
		nextDay := importertest.ReplacePairs(t, buildStmt("A", "5", "10"), "01-15", "01-16")
		require.Len(
			t,
			importertest.MustRead(t, buildMessage(1, false, buildStmt("A", "0", "5"))+buildMessage(2, true, nextDay)),
			2,
		)
	})

	t.Run("derives_opening_only_for_complete_statement", func(t *testing.T) {
		buildMessage := func(number int, last bool, statements ...string) string {
			return fmt.Sprintf(`<Document><BkToCstmrStmt><GrpHdr><MsgPgntn><PgNb>%d</PgNb><LastPgInd>%t</LastPgInd>`+
				`</MsgPgntn></GrpHdr>%s</BkToCstmrStmt></Document>`, number, last, strings.Join(statements, ""))
		}
		a, b, unclosed := buildStatementXML(
			"A",
			"",
			"",
			"30",
		), buildStatementXML(
			"B",
			"",
			"",
			"30",
		), buildStatementXML(
			"A",
			"",
			"",
			"",
		)
		buildWithSummary := func(total string, entries int) string {
			return buildStatementXML(
				"A",
				fmt.Sprintf("<TxsSummry><%s><NbOfNtries>%d</NbOfNtries></%[1]s></TxsSummry>", total, entries),
				"",
				"30",
			)
		}
		for _, c := range []struct{ name, text, expected string }{
			{"one page", buildMessage(1, true, a, b), "A 25, B 25"},
			{"two pages", buildMessage(1, false, unclosed) + buildMessage(2, true, a), "A 20"},
			{"a closing on each page", buildMessage(1, false, a) + buildMessage(2, true, a), "A 20"},
			{"matching summary",
				buildMessage(1, false, unclosed) + buildMessage(2, true, buildWithSummary("TtlNtries", 2)), "A 20"},
			{"a summary of more entries", buildMessage(1, true, buildWithSummary("TtlNtries", 2)), "A "},
			{"a summary of more credits", buildMessage(1, true, buildWithSummary("TtlCdtNtries", 2)), "A "},
			{"no closing", buildMessage(1, true, unclosed), "A "},
			{"first page only", buildMessage(1, false, b, a), "B , A "},
			{"last page only", buildMessage(2, true, a, b), "A , B "},
			{"missing page", buildMessage(1, false, unclosed) + buildMessage(3, true, a), "A "},
			{"missing page, zero-based", buildMessage(0, false, unclosed) + buildMessage(2, true, a), "A "},
			{"a later page with no number", buildMessage(1, false, unclosed) + buildMessage(0, true, a), "A , A "},
			{"two days", buildMessage(1, false, a) +
				buildMessage(2, true, importertest.ReplacePairs(t, a, "01-15", "01-16")), "A "},
			{"two numbers",
				buildMessage(1, false, a) + buildMessage(2, true, importertest.ReplacePairs(t, a, ">S<", ">T<")), "A "},
		} {
			var actual []string
			for _, s := range importertest.MustReadWith(t, c.text, importer.Options{DeriveOpening: true}) {
				require.Equal(t, s.Opening.IsSet(), s.Invalid == "", c.name)
				actual = append(actual, s.Account+" "+s.Opening.String())
			}
			require.ElementsMatch(t, strings.Split(c.expected, ", "), actual, c.name)
		}
	})
}

// buildStatementXML returns a Stmt element with one credit of 5. An empty opening or closing omits that balance.
func buildStatementXML(account, pagination, opening, closing string) string {
	const amount = `<Amt Ccy="EUR">%s</Amt><CdtDbtInd>CRDT</CdtDbtInd>`
	text := `<Stmt><Id>S</Id>` + pagination + `<Acct><Id><IBAN>` + account + `</IBAN></Id></Acct>`
	for _, balance := range [][2]string{{"OPBD", opening}, {"CLBD", closing}} {
		if balance[1] != "" {
			text += fmt.Sprintf(`<Bal><Tp><Cd>%s</Cd></Tp>`+amount+`<Dt><Dt>2026-01-15</Dt></Dt></Bal>`,
				balance[0], balance[1])
		}
	}
	return text + `<CreDtTm>2026-01-15</CreDtTm><Ntry>` + fmt.Sprintf(amount, "5") + `</Ntry></Stmt>`
}

func FuzzCamt(f *testing.F) {
	const paged = "<BkToCstmrStmt><MsgPgntn><PgNb>%d</PgNb><LastPgInd>false</LastPgInd></MsgPgntn>%s</BkToCstmrStmt>"
	twoPages := fmt.Sprintf(
		paged+paged,
		1,
		buildStatementXML("A", "", "0", "5"),
		2,
		buildStatementXML("A", "", "5", ""),
	)
	importertest.Fuzz(f, importertest.LoadFile(f, camtFile), twoPages)
}
