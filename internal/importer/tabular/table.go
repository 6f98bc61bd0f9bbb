// Package tabular reads statements from CSV and JSON Lines, where each row or object is one statement. It is not
// part of the supported API.
//
// [Reader.ReadCSV] and [Reader.ReadJSON] map the file's headers or keys to the pool's columns, and parse each record
// into a row of text cells. The Reader then converts the rows to statements identically for both formats. Columns that
// the pool does not have are stored in the statement's details, unless the name identifies an amount in a currency,
// such as "Closing (EUR)", or the sign of an amount, such as "Opening D/C".
//
// Some values are ambiguous: "1,234" depends on the decimal mark, and "03/04/2026" on the order of day and month. The
// Reader buffers such rows until a later value determines the file's convention. If none does, it rejects the file and
// names the flag to set, except in two cases where it assumes the default and warns: "1.234" in a currency with three
// decimals, and a date written with dots.
package tabular

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/currency"
	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/statement"
)

// Limits on the rows that are buffered until a convention is decided. They bound memory use.
const (
	maxBufferedRows  = 20_000
	maxBufferedBytes = 16 << 20
)

// maxColumns limits the columns of a CSV file and the keys of a JSON object.
const maxColumns = 1000

// row is a CSV row or a JSON object, as text.
type row struct {
	line, size int
	layout     *layout
	cells      [fieldOther]string
	// isNumber marks the cells that were JSON numbers, to which the file's decimal mark does not apply.
	isNumber [fieldOther]bool
	// marks holds the Dr or Cr that was cut from the cell of each of the four amounts.
	marks [4]mark
	// extraColumns are the columns that the pool does not have.
	extraColumns []member
}

// Options is the subset of importer.Options that applies to tables. The fields are documented there.
type Options struct {
	Columns   []string
	Date      statement.Date
	Decimal   string
	DateOrder string
}

// Reader reads one CSV or JSON file, and turns its rows into statements.
type Reader struct {
	file *parse.File
	opts Options
	// names contains every name that maps to a pool column. mapped contains only those specified with --column.
	names          nameMap
	mapped         nameMap
	decimal, order convention
	// labels caches the parsed column names. warnedColumns lists the columns for which a warning has been emitted.
	labels        map[string]label
	warnedColumns []string
	// Each of these warnings is emitted at most once.
	warnedOfCurrency, warnedOfEscaping bool
	markUsage                          markUsage

	// buffered contains the rows that cannot be converted yet, in file order.
	buffered      []row
	bufferedBytes int

	// The last date that was parsed. Most rows have the same date as the row before.
	dateText string
	date     statement.Date
	// current is reused for every statement.
	current statement.Statement
}

// NewReader returns a reader that emits its statements to f. It returns an error if an option is invalid.
func NewReader(f *parse.File, opts Options) (*Reader, error) {
	mapped, err := parseColumnMappings(opts.Columns)
	t := &Reader{
		file: f, opts: opts, names: mapped.mergeStandardNames(), mapped: mapped, labels: map[string]label{},
		decimal: convention{name: "decimal mark", flag: "--decimal", choices: [2]string{"point", "comma"}},
		order:   convention{name: "date order", flag: "--date-order", choices: [2]string{"dmy", "mdy"}},
	}
	return t, cmp.Or(err, t.decimal.setFromFlag(opts.Decimal), t.order.setFromFlag(opts.DateOrder))
}

// requireColumns returns an error if the file lacks a column that is required, or one that --column names.
func (t *Reader) requireColumns(l *layout) error {
	firstNames := l.names[:min(len(l.names), 12)]
	for _, column := range t.opts.Columns {
		_, header, _ := strings.Cut(column, "=")
		if f := t.mapped.lookUpField(header); f != fieldOther && !l.hasField(f) {
			return fmt.Errorf("--column names %.40q, but there is no such column among %.30q", header, firstNames)
		}
	}
	switch {
	case !l.hasField(fieldID):
		return fmt.Errorf("there is no id column among %.30q; name it with --column id=HEADER", firstNames)
	case !l.hasField(fieldDate) && t.opts.Date.IsZero():
		return errors.New("there is no business_date column; name it with --column business_date=HEADER, " +
			"or specify --date YYYY-MM-DD")
	}
	return nil
}

// reportLayout adds a note with the column mapping l, and warns of missing columns that a valid statement requires.
func (t *Reader) reportLayout(l *layout) {
	t.file.AddNote("columns: %s", l)
	var missing []string
	for _, f := range []field{fieldAccount, fieldCurrency, fieldOpening, fieldCredits, fieldDebits} {
		if !l.hasField(f) && (f != fieldCurrency || !slices.ContainsFunc(l.units, unit.canSupplyCurrency)) {
			missing = append(missing, f.String())
		}
	}
	if missing != nil {
		t.file.AddWarning("the file has no column for %s; unless a Processor supplies what is missing, "+
			"name the file's own headers with --column NAME=HEADER", strings.Join(missing, ", "))
	}
}

// addRow converts r, or buffers it until the file's conventions are decided. The caller may reuse r afterwards.
func (t *Reader) addRow(r *row) {
	t.warnOfEscapedIdentifier(r)
	t.applyUnits(r)
	for f := fieldOpening; f <= fieldClosing; f++ {
		r.cells[f], r.marks[f-fieldOpening] = stripAmountAffixes(r.cells[f], r.cells[fieldCurrency])
	}
	t.observeConventions(r)
	if !t.decimal.isPending() && !t.order.isPending() {
		t.convertBufferedRows()
		t.convertRow(r)
		return
	}
	t.buffered, t.bufferedBytes = append(t.buffered, *r), t.bufferedBytes+r.size
	if len(t.buffered) >= maxBufferedRows || t.bufferedBytes >= maxBufferedBytes {
		t.assumeDefaults()
	}
}

// observeConventions looks in r for evidence of the file's date order and decimal mark.
func (t *Reader) observeConventions(r *row) {
	// Countries that write dates with dots put the day first, so that order may be assumed for them.
	text := r.cells[fieldDate]
	if dotted := strings.Count(text, ".") == 2; text != t.dateText && t.order.needsEvidence(dotted) {
		dmy, _ := parseDate(text, dayFirst, false)
		mdy, _ := parseDate(text, monthFirst, false)
		t.order.observeCell(r, fieldDate, [2]string{dmy.String(), mdy.String()}, dotted)
	}
	for f := fieldOpening; f <= fieldClosing && !t.decimal.isDecided(); f++ {
		if text = r.cells[f]; r.isNumber[f] || !strings.ContainsAny(text, ".,") {
			continue
		}
		assumable := !strings.Contains(text, ",") &&
			currency.GetMaxDecimals(strings.ToUpper(r.cells[fieldCurrency])) >= 3
		if t.decimal.needsEvidence(assumable) {
			point, _ := parse.DecodeAmount(text, parse.DecimalPoint)
			comma, _ := parse.DecodeAmount(text, parse.DecimalComma)
			t.decimal.observeCell(r, f, [2]string{point.String(), comma.String()}, assumable)
		}
	}
}

// assumeDefaults applies the default of each pending convention, and converts the buffered rows.
func (t *Reader) assumeDefaults() {
	t.decimal.assumeDefault(t.file)
	t.order.assumeDefault(t.file)
	t.convertBufferedRows()
}

func (t *Reader) convertBufferedRows() {
	for i := range t.buffered {
		t.convertRow(&t.buffered[i])
	}
	t.buffered, t.bufferedBytes = nil, 0
}

// finishFile is called after the last record. readErr is the error that aborted reading, if any.
func (t *Reader) finishFile(readErr error) error {
	if readErr != nil {
		return readErr
	}
	t.assumeDefaults()
	t.markUsage.warnOfCrore(t.file)
	for _, c := range []*convention{&t.decimal, &t.order} {
		switch {
		case c.isDecided():
			t.file.AddNote("%s", c)
		case c.assumed:
			t.file.AddWarning("%s; if that is wrong, specify %s %s", c, c.flag, c.choices[c.choice.getOpposite()])
		}
	}
	return nil
}

// convertRow parses the cells of r and emits its statement, or reports the cells that cannot be read.
func (t *Reader) convertRow(r *row) {
	check := func(f field, err error) {
		if err != nil {
			t.file.ReportProblem(parse.NewColumnProblem(r.line, f.String(), "%v", err))
		}
	}
	for f := range fieldDetails {
		if len(r.cells[f]) > parse.MaxFieldBytes {
			check(f, fmt.Errorf("%.40q is longer than the limit of %d bytes", r.cells[f], parse.MaxFieldBytes))
			return
		}
	}
	s := &t.current
	*s = statement.Statement{
		ID: r.cells[fieldID], Account: r.cells[fieldAccount], Region: r.cells[fieldRegion],
		Currency: strings.ToUpper(r.cells[fieldCurrency]),
	}
	if strings.TrimSpace(s.ID) == "" {
		check(fieldID, errors.New("the ID is empty; every row needs one"))
	}
	var err error
	s.Date, err = t.readDate(r.cells[fieldDate])
	check(fieldDate, err)
	for i, amount := range [...]*statement.Amount{&s.Opening, &s.Credits, &s.Debits, &s.Closing} {
		f := fieldOpening + field(i)
		if *amount, err = t.readAmount(r, f); err == nil {
			check(f, t.markUsage.observeAmount(r, f, *amount))
			*amount, err = r.applySign(f, *amount)
		}
		check(f, err)
	}
	s.Details = r.encodeDetails()
	check(fieldDetails, details.Check(s.Details))
	t.file.Emit(s, "")
}

func (t *Reader) readDate(text string) (statement.Date, error) {
	switch {
	case text == "" && t.opts.Date.IsZero():
		return t.opts.Date, errors.New(
			"the date is empty; set it or specify --date, or remove the row if it is a row of totals")
	case text == "":
		return t.opts.Date, nil
	case text == t.dateText:
		return t.date, nil
	}
	date, err := parseDate(text, t.order.choice, t.order.explicit)
	if err == nil {
		t.dateText, t.date = text, date
	} else if _, other := parseDate(text, t.order.choice.getOpposite(), t.order.explicit); other == nil {
		err = t.order.newContradictionError(text)
	}
	return date, err
}

func (t *Reader) readAmount(r *row, f field) (statement.Amount, error) {
	text := r.cells[f]
	switch {
	case text == "":
		return statement.Amount{}, nil
	case r.isNumber[f]:
		return parseNumber(text)
	}
	amount, err := parse.DecodeAmount(text, parse.DecimalMark(t.decimal.choice))
	if err == nil {
		return amount, nil
	}
	switch symbol, rest := cutCurrencySymbol(text); {
	case scientificPattern.MatchString(text):
		return parseScientific(text, r.cells[fieldCurrency])
	case strings.Trim(text, "-–—−") == "":
		err = fmt.Errorf("%w; write 0, or leave the cell empty", err)
	case symbol != "" && isAmount(rest):
		err = fmt.Errorf("%.40q contains %.10q, which is not a symbol of the row's currency %.10q; "+
			"remove it, or correct the currency", text, symbol, r.cells[fieldCurrency])
	case isAmount(text):
		err = t.decimal.newContradictionError(text)
	}
	return amount, err
}

// encodeDetails combines the details cell and the columns that the pool does not have into one JSON value. If the cell
// is an object, its members stay at the top level, unless one of them has the same name as such a column.
func (r *row) encodeDetails() []byte {
	cell := r.cells[fieldDetails]
	switch {
	case len(r.extraColumns) == 0 && cell == "":
		return nil
	case len(r.extraColumns) == 0:
		return []byte(cell)
	}
	members := r.extraColumns
	if cell != "" {
		cellMembers := []member{{fieldDetails.String(), []byte(cell)}}
		if cell[0] == '{' && details.Check(cellMembers[0].value) == nil {
			inner, err := readMembers(new(jsontext.Decoder), cellMembers[0].value)
			if err == nil && !slices.ContainsFunc(inner, r.hasExtraColumn) {
				cellMembers = inner
			}
		}
		members = slices.Concat(cellMembers, members)
	}
	return appendObject(nil, members)
}

func (r *row) hasExtraColumn(m member) bool {
	return slices.ContainsFunc(r.extraColumns, func(other member) bool { return other.name == m.name })
}
