package mt940_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
)

const (
	mt940File  = "testdata/statements.sta"
	smallMT940 = importertest.SmallMT940
)

func TestMT940(t *testing.T) {
	t.Run("joins_pages_and_signs_reversals", func(t *testing.T) {
		statements := importertest.MustReadWith(t, importertest.LoadFile(t, mt940File), importer.Options{Region: "ap"})
		require.Len(t, statements, 2)
		for _, s := range statements {
			require.Empty(t, s.Invalid)
			require.NoError(t, s.Check())
			require.Equal(t, "2026-01-02 ap", s.Date.String()+" "+s.Region)
		}
		require.Equal(t, "JP-1180:JPY:2026-01-01:2026-01-02:41", statements[0].ID)
		require.Equal(t, "JPY -500 + 0 - 0 = -500", statements[0].FormatAmounts())
		require.JSONEq(t, `{"entries":[],"text":"No movements"}`, string(statements[0].Details))
		require.Equal(t, "KW-2204:KWD:2025-12-30:2026-01-02:7", statements[1].ID)
		require.Equal(t, "KWD 1000.5 + 39.25 - 2.125 = 1037.625", statements[1].FormatAmounts())
		require.JSONEq(t, `{"entries":[
		{"amount":"9","booking_date":"2026-01-02","value_date":"2025-12-31","code":"NTRF","reference":"INV-1//B1",
			"text":"Invoice 1, paid at 10\n:20:45 in the morning"},
		{"amount":"-0.125","booking_date":"2025-12-31","value_date":"2026-01-02",
			"code":"NCHG","reference":"NONREF","text":"22Bank charge"},
		{"amount":"-2","reversal":true,"value_date":"2026-01-02","code":"NTRF","reference":"INV-0"},
		{"amount":"30.25","reversal":true,"value_date":"2026-01-02",
			"code":"NTRF","reference":"INV-2\nReturned by the payee"}
	]}`, string(statements[1].Details))
	})

	t.Run("parses_resubmitted_statement_identically", func(t *testing.T) {
		first := importertest.LoadFile(t, mt940File)
		resubmitted := importertest.ReplacePairs(t, first,
			"MSG-", "OTHER-", "0600", "0915", ":00007/", ":7/", "{1:", "\x01{1:", "-}", "-}\x03\x00")
		require.Equal(t, importertest.MustRead(t, first), importertest.MustRead(t, resubmitted))
	})

	t.Run("assigns_distinct_ids", func(t *testing.T) {
		const one = ":20:X\n:25:A\n:28C:0\n:60F:C260114EUR1,\n:62F:C260115EUR1,\n"
		ids := map[string]bool{}
		for _, pair := range [][2]string{
			{"X", "X"}, {":A", ":B"}, {"EUR", "USD"}, {"C26", "C27"}, {"0114", "0115"}, {"EUR1", "EUR2"},
			{":0", ":1"}, {":0", ":2"}, {":0", ":2/2"},
		} {
			id := importertest.MustRead(t, importertest.ReplacePairs(t, one, pair[0], pair[1]))[0].ID
			require.NotContains(t, ids, id)
			ids[id] = true
		}
	})

	t.Run("clamps_day_to_end_of_month", func(t *testing.T) {
		statements := importertest.MustRead(
			t,
			":20:X\n:25:A\n:60F:C280201EUR1,\n:61:260230C1,NINT\n:62F:C280230EUR2,\n",
		)
		require.Equal(t, "2028-02-29", statements[0].Date.String())
		require.Contains(t, string(statements[0].Details), `"value_date":"2026-02-28"`)

		statements = importertest.MustRead(
			t,
			":20:X\n:25:A\n:60F:C251101EUR1,\n:61:2511301131C1,NINT\n:62F:C251131EUR2,\n",
		)
		require.Equal(t, "2025-11-30", statements[0].Date.String())
		require.NotContains(t, string(statements[0].Details), "booking_date",
			"stored details have no booking_date here, and a resubmitted statement must match them")
	})

	t.Run("accepts_nonstandard_syntax", func(t *testing.T) {
		for _, pairs := range [][]string{
			{"\n", "@@"}, {"\n", "@@\r\n"}, {":20:", "@@:20:", "\n", "@@"},
			{":C26", ":c26", "C2,50", "c2,50", "EUR", "eur", "F:", "f:"},
			{"C2,50", "D-2,50"}, {"C2,50", "C+2,50"},
			{":86:", ":\n86:"}, {":61:", ":6\n1:"}, {":62F:", ":62F\n:"},
		} {
			written := importertest.ReplacePairs(t, smallMT940, pairs...)
			require.Equal(t, importertest.MustRead(t, smallMT940), importertest.MustRead(t, written), "%q", pairs)
		}

		readEdited := func(old, replacement string) importertest.EmittedStatement {
			return importertest.MustRead(t, importertest.ReplacePairs(t, smallMT940, old, replacement))[0]
		}
		require.Contains(t, string(readEdited("Rent", "a@@b\n:\nc@@").Details), `"a@@b\n:\nc@@"`)
		require.Contains(t, string(readEdited("Rent", "at 10\n:20\n:15").Details), `10\n:20\n:15`)
		require.Contains(t, readEdited("10,00", "1.000").Invalid, "may stand for thousands")

		opened := readEdited("C260114", "C000000")
		require.Empty(t, opened.Invalid)
		require.Equal(t, "A:EUR::2026-01-15:@10 EUR 10 + 2.5 - 0 = 12.5", opened.ID+" "+opened.FormatAmounts())
	})
}

func TestMT940Errors(t *testing.T) {
	t.Run("marks_inconsistent_statement_invalid_and_continues", func(t *testing.T) {
		original := importertest.LoadFile(t, mt940File)
		before, _, _ := strings.Cut(original, ":20:MSG-0003")
		for _, c := range []struct{ text, expected string }{
			{before, "a page is missing: the statement closes"},
			{original[strings.LastIndex(original, "{1:"):], "a page is missing: the statement opens"},
			{importertest.ReplacePairs(t, original, "00007/002", "00007/003"), "a page is missing or repeated"},
			{importertest.ReplacePairs(t, original, ":60M:C260102KWD1009", ":60M:C260102KWD1010"),
				"a page is missing or repeated"},
			{importertest.ReplacePairs(t, original, "KWD1037", "USD1037"), "mixes currencies"},
			{original[:strings.LastIndex(original, ":62F:")], "has no closing balance"},
		} {
			statements, summary, err := importertest.Read(c.text, importer.Options{})
			require.NoError(t, err)
			require.Len(t, statements, 2)
			require.Equal(t, 1, summary.Invalid)
			require.Empty(t, statements[0].Invalid)
			require.Contains(t, statements[1].Invalid, c.expected)
		}
	})

	t.Run("preserves_id_of_unparsable_statement", func(t *testing.T) {
		original := importertest.LoadFile(t, mt940File)
		for expected, pair := range map[string][2]string{
			"line 8: field :61: ":             {"CR9,", "CR9,1,2"},
			"line 7: field :60F: ":            {"000001000,500", "1.000,500"},
			"line 29: field :62F: ":           {"1037,625", "?"},
			"both a debit and negative":       {"C260102KWD1037", "D260102KWD-1037"},
			"may stand for thousands":         {"CR9,", "CR9 000,"},
			"has no date":                     {":62F:C260102", ":62F:C000000"},
			"comes after the closing balance": {":64:C260102KWD1,", ":61:260102C1,NTRF"},
			"is a second opening balance":     {":NS:22Bank charge", ":60F:C251230KWD1,"},
		} {
			statements := importertest.MustRead(t, importertest.ReplacePairs(t, original, pair[0], pair[1]))
			require.Len(t, statements, 2)
			require.Empty(t, statements[0].Invalid)
			require.Contains(t, statements[1].Invalid, expected)
			require.Equal(t, "KW-2204:KWD:2025-12-30:2026-01-02:7", statements[1].ID, expected)
			require.Contains(t, string(statements[1].Details), pair[1], "the details must contain the unparsable field")
		}
	})

	t.Run("rejects_file_with_unidentifiable_statement", func(t *testing.T) {
		original := importertest.LoadFile(t, mt940File)
		for expected, text := range map[string]string{
			"line 18: field :60F: ": importertest.ReplacePairs(t, original, "D260101JPY", "JPY",
				"D260102JPY", "JPY"),
			"there is no account field :25: before it": importertest.ReplacePairs(t, original, ":25:JP-1180\n", ""),
			"is the file truncated?":                   original + ":20:X\n:25:A\n",
		} {
			require.Contains(t, importertest.RequireReadError(t, text), expected)
		}
	})
}

func FuzzMT940(f *testing.F) {
	importertest.Fuzz(f, importertest.LoadFile(f, mt940File), strings.ReplaceAll(smallMT940, "\n", "@@"))
}
