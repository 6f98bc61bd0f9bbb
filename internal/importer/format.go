package importer

import (
	"bytes"
	"regexp"

	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/internal/importer/tabular"
)

type format int

const (
	formatCSV format = iota
	formatJSON
	formatXML
	formatMT940
)

const adviceUnpack = "unpack it and import the files in it"

// unsupportedFile is a file type that is detected only to reject it with a specific error.
type unsupportedFile struct {
	// signature matches the first bytes of a file of this type.
	signature    *regexp.Regexp
	name, advice string
}

func newUnsupportedFile(name, advice, signature string) unsupportedFile {
	return unsupportedFile{signature: regexp.MustCompile(signature), name: name, advice: advice}
}

// unsupportedFiles is searched in order. A workbook is also a ZIP archive, so it comes first.
var unsupportedFiles = []unsupportedFile{
	newUnsupportedFile(
		"a workbook (.xlsx or .ods)",
		parse.AdviceSaveAsCSV,
		`(?s)^PK\x03\x04.*(xl/|opendocument\.spreadsheet)`,
	),
	newUnsupportedFile("an Excel workbook (.xls, or .xlsx with a password)", parse.AdviceSaveAsCSV,
		`(?s)^.{2,3}\x11.{1,2}\x1a.\x00`),
	newUnsupportedFile("a ZIP archive", adviceUnpack, `^PK(\x03\x04|\x05\x06)`),
	newUnsupportedFile("an archive other than gzip", adviceUnpack,
		`(?s)^(BZh\d1AY|.7zXZ\x00|7z.{2}'\x1c|\(./\x{fffd}|Rar!\x1a|.{200,257}ustar *\x00)`),
	newUnsupportedFile("a PDF document", parse.AdviceRequestStatements, `^%PDF-`),
	newUnsupportedFile("a Parquet file", "export it as CSV or JSON Lines", `^PAR1\x15`),
	newUnsupportedFile("a PGP message", "decrypt it first", `^-----BEGIN PGP`),
	newUnsupportedFile("a list of transactions (OFX or QIF)", parse.AdviceRequestStatements, `^\s*(OFXHEADER|!Type:)`),
	newUnsupportedFile("a BAI2 report", parse.AdviceRequestStatements, `^01,.*/\s+02,`),
}

var (
	xmlPrefix   = regexp.MustCompile(`^\s*<[?!\pL]`)
	jsonPrefix  = regexp.MustCompile(`^\s*(\{\s*["}']|\[\s*([{\]]|$))`)
	swiftPrefix = regexp.MustCompile(`^[\x00-\x20]*\{1:|(^|[\r\n\x01]|\{4:|@@) *:(20|25|60F|61):`)
	// containsJSON matches JSON objects after a first line that is not JSON, so that the error refers to that line.
	containsJSON = regexp.MustCompile(`\n\{ ?"`)
)

// detectFormat returns the format of the file that starts with head. It defaults to CSV, whose reader then reports what
// is missing.
func detectFormat(head []byte, table *tabular.Reader) format {
	switch {
	case xmlPrefix.Match(head):
		return formatXML
	case jsonPrefix.Match(head), len(bytes.TrimSpace(head)) == 0: // an empty file is JSON Lines with no rows
		return formatJSON
	case table.HasHeader(head):
		return formatCSV
	case swiftPrefix.Match(head):
		return formatMT940
	case containsJSON.Match(head):
		return formatJSON
	}
	return formatCSV
}
