package importer_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
	"github.com/daybook/daybook/statement"
)

const (
	poolCSV   = "../../examples/pool.csv"
	poolJSONL = "../../examples/pool.jsonl"
	mt940File = "mt940/testdata/statements.sta"
	camtFile  = "camt/testdata/statements.xml"

	smallMT940 = importertest.SmallMT940
)

func compressGzip(t *testing.T, text string) string {
	t.Helper()
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := io.WriteString(w, text)
	require.NoError(t, errors.Join(err, w.Close()))
	return compressed.String()
}

func TestRead(t *testing.T) {
	t.Run("parses_example_files_identically", func(t *testing.T) {
		statements := importertest.MustRead(t, importertest.LoadFile(t, poolCSV))
		require.Len(t, statements, 12)
		require.Equal(t, statements, importertest.MustRead(t, importertest.LoadFile(t, poolJSONL)))
		for _, s := range statements {
			require.NoError(t, s.Check())
		}
	})

	t.Run("warns_of_assumed_defaults_and_missing_columns", func(t *testing.T) {
		const head = "id;business_date;account;currency;opening;credits;debits\n"
		for text, expected := range map[string]string{
			head + "a;2026-01-15;b;EUR;1,50;0;0": "^$",

			head + "a;2026-01-15;b;KWD;1.500;0;0": "^decimal mark is point, by assumption; .*--decimal comma$",
			head + "a;03.04.2026;b;EUR;1;0;0":     "^date order is dmy, by assumption; .*--date-order mdy$",

			"id;business_date;account;currency;opening;Credit;Debit": "^the file has no column for credits, debits;",
		} {
			_, summary, err := importertest.Read(text, importer.Options{})
			require.NoError(t, err)
			require.Regexp(t, expected, strings.Join(summary.Warnings, "\n"))
		}
	})

	t.Run("marks_closing_date_before_opening_date_invalid", func(t *testing.T) {
		for _, text := range []string{
			importertest.ReplacePairs(t, smallMT940, "C260114", "C260116"),
			importertest.ReplacePairs(t, importertest.LoadFile(t, camtFile), "2026-01-14", "2026-01-16"),
		} {
			require.Equal(
				t,
				"closes on 2026-01-15, before it opens on 2026-01-16",
				importertest.MustRead(t, text)[0].Invalid,
			)
		}
	})
}

func TestEncoding(t *testing.T) {
	t.Run("normalizes_charset_line_endings_and_compression", func(t *testing.T) {
		for _, path := range []string{poolCSV, poolJSONL, mt940File, camtFile} {
			canonical := strings.NewReplacer("US-OPS", "Zoë’s €", "Invoice", "Reçu").
				Replace(importertest.LoadFile(t, path))
			expected := importertest.MustRead(t, canonical)
			for name, variant := range map[string]string{
				"BOM": "\ufeff" + canonical,
				"UTF-16LE": importertest.EncodeText(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
					canonical),
				"UTF-16BE without BOM": importertest.EncodeText(t, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
					canonical),
				"UTF-32": importertest.EncodeText(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
					canonical),
				"Windows-1252":     importertest.EncodeText(t, charmap.Windows1252, canonical),
				"CRLF":             importertest.ReplacePairs(t, canonical, "\n", "\r\n"),
				"CR":               importertest.ReplacePairs(t, canonical, "\n", "\r"),
				"empty lines":      importertest.ReplacePairs(t, canonical, "\n", "\n \n"),
				"no last line end": strings.TrimSpace(canonical),
				"gzip":             compressGzip(t, canonical),
			} {
				t.Run(path+"/"+name, func(t *testing.T) {
					require.Equal(t, expected, importertest.MustRead(t, variant))
				})
			}
		}
	})

	t.Run("reports_invalid_utf8", func(t *testing.T) {
		const head = "id,business_date,account,currency,opening,credits,debits\n"
		file := func(enc encoding.Encoding, account string) string {
			return importertest.EncodeText(t, enc, head+"a,2026-01-15,"+account+",EUR,0,0,0\n")
		}
		statements, summary, err := importertest.Read(file(charmap.Windows1252, "Zoë"), importer.Options{})
		require.NoError(t, err)
		require.Equal(t, "Zoë", statements[0].Account)
		require.Regexp(t, "^line 2 .*Windows-1252.*--encoding$", strings.Join(summary.Warnings, "\n"))

		statements, summary, err = importertest.Read(
			file(charmap.CodePage852, "Müller díj"),
			importer.Options{Encoding: "ibm852"},
		)
		require.NoError(t, err)
		require.Equal(t, "Müller díj", statements[0].Account)
		require.Empty(t, summary.Warnings)

		utf16 := file(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "#")
		for text, flag := range map[string]string{
			file(charmap.CodePage852, "Müller"):                      "", // the byte for ü is undefined in Windows-1252
			":20:A\n:25:\x81\n":                                      "",
			file(charmap.Windows1252, "Zoë"):                         "utf-8",
			file(charmap.Windows1252, "ÿ"):                           "shift_jis",
			importertest.ReplacePairs(t, utf16, "#\x00", "\x00\xd8"): "",
		} {
			message := importertest.RequireReadErrorWith(t, text, importer.Options{Encoding: flag})
			require.Regexp(t, "line 2: .*--encoding", message, "%q", text)
		}
	})
}

func TestFormatDetection(t *testing.T) {
	t.Run("rejects_second_format_with_line_number", func(t *testing.T) {
		files := map[string]string{"MT940 with @@": importertest.ReplacePairs(t, smallMT940, "\n", "@@") + "\n"}
		for _, path := range []string{poolCSV, poolJSONL, camtFile} {
			files[path] = importertest.LoadFile(t, path)
		}
		files["MT940"] = smallMT940
		files["MT940 that ends in text"] = importertest.ReplacePairs(t, smallMT940, "-\n", ":86:Thank you\n")
		kind := func(name string) string { return strings.Fields(name)[0] }
		for first, text := range files {
			for second, appended := range files {
				if kind(first) != kind(second) {
					line := fmt.Sprintf(`line %d\b`, strings.Count(text, "\n")+1)
					require.Regexp(
						t,
						line,
						importertest.RequireReadError(t, text+appended),
						"%s, then %s",
						first,
						second,
					)
				}
			}
		}
	})

	t.Run("rejects_statement_in_preamble_or_trailer", func(t *testing.T) {
		const row = "ST-9;2026-01-15;acct;EUR;1,00;2,00;0,00\n"
		camt := importertest.LoadFile(t, camtFile)
		for _, text := range []string{
			row + smallMT940, smallMT940 + row, camt + row, row + importertest.LoadFile(t, poolCSV),
			"Statements\n" + camt + smallMT940,
			strings.TrimSpace(smallMT940) + importertest.ReplacePairs(t, camt, "\n", ""),
			importertest.ReplacePairs(t, smallMT940, ":62F:C260115EUR12,50\n-\n", "-}\n") + camt,
			smallMT940 + "{\n  \"id\": \"a\",\n  \"business_date\": \"2026-01-15\"\n}\n",
			smallMT940 + "OFXHEADER:100\n",
			smallMT940 + importertest.ReplacePairs(t, smallMT940, "\n", "\n\t"),
			smallMT940 + importertest.ReplacePairs(t, smallMT940, "\n", " "),
			smallMT940 + "Ref;Day;Open;In;Out\nS1;15.01.2026;1 €;2 €;0 €\n",
			strings.Repeat(smallMT940, 1000) + importertest.ReplacePairs(t, smallMT940, "\n", "@@"),
			importertest.ReplacePairs(t, camt, "BkToCstmrStmt>", "Unknown>") + camt,
		} {
			importertest.RequireReadError(t, text)
		}
	})

	t.Run("accepts_free_text_resembling_other_format", func(t *testing.T) {
		const remark = ":86:Summary;2026-01-15;10,00;2,50;12,50\nStatement ID: 7, Currency: EUR\nID\n"
		for _, text := range []string{
			"ABNANL2A\n940\nExported 15.01.2026, 2 pages, 1,00\n" + smallMT940 + "XXX\n",
			importertest.ReplacePairs(t, smallMT940, "Rent", `{"id":1,"currency":"EUR"}`),
			importertest.ReplacePairs(t, smallMT940, "-\n", remark),
		} {
			require.Len(t, importertest.MustRead(t, text), 1)
		}
		enveloped := importertest.ReplacePairs(t, importertest.LoadFile(t, camtFile),
			"<Document", "<Envelope><Country>ID</Country><Document", "</Document>", "</Document></Envelope>")
		require.Len(t, importertest.MustRead(t, enveloped), 2)
	})

	t.Run("names_unsupported_file_type", func(t *testing.T) {
		for name, text := range map[string]string{
			"workbook (.xlsx": "PK\x03\x04\x14\x00xl/workbook.xml",
			"workbook (.xls,": "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00\x00",
			"ZIP":             "PK\x03\x04\x14\x00day.xml",
			"other than gzip": "\x28\xb5\x2f\xfd\x00",
			"PDF":             "%PDF-1.7\n",
			"camt.052":        "<Document><BkToCstmrAcctRpt/></Document>",
			"camt.054":        "<Document><BkToCstmrDbtCdtNtfctn/></Document>",
			"not camt.053":    "<invoice/>",
			"version .01":     "<Document><BkToCstmrStmtV01><Stmt/></BkToCstmrStmtV01></Document>",
			"line 8: this is an MT942": smallMT940 +
				":20:A\n:25:B\n:28C:1\n:34F:EUR0,\n:13D:2601151200+0100\n:61:260115C1,NTRF\n",
			"MT103":                "{1:F01TEST}{2:I103TESTN}{4:\n:20:A\n-}",
			"list of transactions": "Date;Description;Amount\n2026-01-15;Rent;-900,00\n",
			"like a list of trans": "Posted,Payee,Withdrawals (NZD),Deposits (NZD)\n15/01/2026,Rent,900.00,\n",
			"no header row":        "15.01.2026;Rent;15.01.2026;-900,00;EUR\n",
		} {
			require.Contains(t, importertest.RequireReadError(t, text), name)
		}
	})

	t.Run("lists_supported_formats_for_unknown_input", func(t *testing.T) {
		for _, text := range []string{
			"0000015012672505     NORTH MILL BV     GEBABEBB\n1200177     EUR0000000000731000140126\n",
			"HDR20260115\nBAL0000731000\nEND0000000002\n",
			"id    business_date  opening\nS1    2026-01-15     7.00\n",
			"S1    150126    7,00    2,00\nS2    150126    8,00    3,00\n",
			"Account\nNorth Mill, Ghent\nThe amount is due on Friday\n",
			"Dear customer\nyour statement is attached\n",
			"Dear customer\nYour statement is attached.\nThanks, and regards, North Mill\n",
		} {
			require.Regexp(
				t,
				"^pool: this is not a table or a supported bank format.*CSV.*JSON Lines, camt.053 and MT940",
				importertest.RequireReadError(t, text),
				text,
			)
		}
	})
}

func TestReadErrors(t *testing.T) {
	t.Run("suggests_column_flag_for_missing_id", func(t *testing.T) {
		for _, text := range []string{
			"Ref;Day;Start\nS1;2026-01-15;7\n", "Daily report\nAll regions\nPage 1\nRef,Day\nS1,2026-01-15\n",
			"Ref,Day", "Our Ref\nS1\nS2\n", "Ref    | Day\nS1     | 2026-01-15\n",
		} {
			require.Contains(t, importertest.RequireReadError(t, text), "--column id=HEADER", text)
		}
	})

	t.Run("rejects_file_exceeding_limit", func(t *testing.T) {
		const row = "id,business_date,details\na,2026-01-15,"
		const object = `{"id":"a","business_date":"2026-01-15","details":`
		for expected, text := range map[string]string{
			"record is longer than 40 MiB": row + `"` + strings.Repeat("x", 41<<20),
			"larger than 16 MiB":           row + strings.Repeat("x", 17<<20),
			"limit of 1024 bytes":          row + "\n" + strings.Repeat("x", 1025) + ",2026-01-15,",
			"more than 1000 columns":       row + strings.Repeat(",", 1000),
			"more than 1000 keys":          object + "1" + strings.Repeat(`,"k":1`, 1000) + "}",
			"nested more than 64":          object + strings.Repeat("[", 65) + strings.Repeat("]", 65) + "}",
			"more than 400 digits":         object + "1e999999}",
			"row contains a NUL":           row + "\x00",
			"nested more than 28":          strings.Repeat("<a>", 29),
			"text is longer than 16 MiB":   "<a>" + strings.Repeat("x", 17<<20),
			"tag is longer than 64 KiB":    "<a" + strings.Repeat(` b=""`, 20_000) + "/>",
			"16 MiB of text":               "<BkToCstmrStmt><Stmt><Ntry>" + strings.Repeat(">", 3<<20) + "</Ntry>",
			"names are longer than 16 MiB": `{"` + strings.Repeat("<", 3<<20) + `":1}`,
			"entries take more than": ":20:A\n:25:B\n" +
				strings.Repeat(":61:260115C1,NTRF\n:86:"+strings.Repeat("x", 1<<20)+"\n", 17),
		} {
			require.Contains(t, importertest.RequireReadError(t, text), expected)
		}
	})

	t.Run("rejects_truncated_or_unreadable_file", func(t *testing.T) {
		for _, path := range []string{poolCSV, poolJSONL, mt940File, camtFile} {
			long := strings.Repeat(importertest.LoadFile(t, path), 100)
			compressed := compressGzip(t, long)
			require.Contains(t, importertest.RequireReadError(t, compressed[:len(compressed)-4]), "truncated", path)

			failing := io.MultiReader(strings.NewReader(long), iotest.ErrReader(errors.New("disk fault")))
			_, err := importer.Read("pool", failing, importer.Options{}, importertest.DiscardStatement)
			require.EqualError(t, err, "pool: the file cannot be read: disk fault", path)
		}
	})

	t.Run("returns_emit_error_unwrapped", func(t *testing.T) {
		emitErr := errors.New("database is full")
		for _, path := range []string{poolCSV, poolJSONL, mt940File, camtFile} {
			calls := 0
			fail := func(*statement.Statement, string) error {
				calls++
				return emitErr
			}
			_, err := importer.Read("pool", strings.NewReader(importertest.LoadFile(t, path)), importer.Options{}, fail)
			require.Same(t, emitErr, err)
			require.Equal(t, 1, calls)
		}
	})

	t.Run("names_invalid_option", func(t *testing.T) {
		for expected, opts := range map[string]importer.Options{
			"--decimal takes":      {Decimal: "dot"},
			"--date-order takes":   {DateOrder: "ymd"},
			"unknown encoding":     {Encoding: "morse"},
			"--region":             {Region: "\xff"},
			"the form NAME=HEADER": {Columns: []string{"Ref=id"}},
			"repeats the name":     {Columns: []string{"id=account", "id=region"}},
			`--column names "Ref"`: {Columns: []string{"account=Ref"}},
		} {
			require.Contains(t, importertest.RequireReadErrorWith(t, importertest.LoadFile(t, poolCSV), opts), expected)
		}
	})
}
