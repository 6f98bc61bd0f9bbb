// Package camt reads ISO 20022 camt.053 bank statements, version .02 and later. It is not part of the supported API.
//
// A file contains one or more messages (BkToCstmrStmt), in any envelope. A message contains statements (Stmt), and a
// statement has an account (Acct), balances (Bal) and entries (Ntry). [Read] streams the file, and keeps the XML of
// only one child of a Stmt in memory at a time. Each Stmt becomes a [parse.Page], because a bank may split one
// statement across several Stmt elements, and a [parse.Joiner] joins them.
//
// A statement with an unparsable amount or date is emitted as invalid, and parsing continues. The reasons passed to
// Reject are stored and hashed, so their wording must never change.
package camt

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/statement"
)

// unsupportedDocuments maps the identifying element of each known but unsupported XML document type to its error.
var unsupportedDocuments = map[string]error{
	"BkToCstmrAcctRpt":      newNonStatementError("a camt.052 intraday report"),
	"BkToCstmrDbtCdtNtfctn": newNonStatementError("a camt.054 notification of debits and credits"),
	"CstmrCdtTrfInitn":      newNonStatementError("a pain.001 payment order"),
	"CstmrDrctDbtInitn":     newNonStatementError("a pain.008 direct debit order"),
	"CstmrPmtStsRpt":        newNonStatementError("a pain.002 status report"),

	"BkToCstmrStmtV01": parse.NewUnsupportedFormatError("camt.053 version .01, which is not supported",
		"ask the bank for version .02 or later, or for MT940"),
	"OFX":      parse.NewUnsupportedFormatError("a list of transactions (OFX)", parse.AdviceRequestStatements),
	"Workbook": parse.NewUnsupportedFormatError("an Excel workbook in XML", parse.AdviceSaveAsCSV),
	"html": parse.NewUnsupportedFormatError("a web page",
		"download the file again or, if it opens as a workbook, "+parse.AdviceSaveAsCSV),
}

func newNonStatementError(name string) error {
	return parse.NewUnsupportedFormatError(name+", not a statement", parse.AdviceRequestStatements)
}

// errStopped aborts the element traversal once [parse.File.IsStopped] is true. The File stores the underlying error.
var errStopped = errors.New("stopped")

// reader is the parser state for one file.
type reader struct {
	file   *parse.File
	joiner *parse.Joiner
	xml    *xmlReader
	// root is the name and namespace of the root element, for the error if the file is not camt.053.
	root string
	// hasMessage is true once a camt.053 message has been found.
	hasMessage bool
	// messageCount is the number of messages started so far. pagination belongs to the current message.
	messageCount int
	pagination   pagination
	// pending is the last statement parsed. Whether it continues in the next message depends on the next statement.
	pending *stmtElement
}

// Read reads the camt.053 statements in text, and emits them to f.
func Read(f *parse.File, text io.Reader) error {
	f.Summary.Format = "camt.053"
	c := &reader{file: f, joiner: parse.NewJoiner(f), xml: newXMLReader(text, f.CheckSkippedLine)}
	switch err := c.xml.visitChildren(c.findStatements); {
	case errors.Is(err, errStopped):
		return nil
	case err != nil:
		return err
	case !c.hasMessage:
		return c.newNotCamtError()
	}
	if err := c.enqueueStatement(nil); err != nil {
		return err
	}
	return c.joiner.Close()
}

func (c *reader) newNotCamtError() error {
	return parse.NewUnsupportedFormatError(
		fmt.Sprintf("XML (%.80q) but not camt.053", c.root),
		parse.AdviceRequestStatements,
	)
}

// findStatements recursively searches the element that begins at start for statements, in any envelope.
func (c *reader) findStatements(start xml.StartElement) error {
	name := start.Name.Local
	c.root = cmp.Or(c.root, strings.TrimSpace(name+" "+start.Name.Space))
	unsupportedErr := cmp.Or(unsupportedDocuments[name], unsupportedDocuments[strings.TrimSuffix(name, "V01")])
	if unsupportedErr != nil {
		return parse.NewLineProblem(c.xml.getLineNumber(), "%v", unsupportedErr)
	}
	switch name {
	case "BkToCstmrStmt":
		c.hasMessage, c.messageCount, c.pagination = true, c.messageCount+1, pagination{}
		defer c.endMessage()
	case "GrpHdr":
		n, err := c.xml.readTree(start)
		c.pagination = parsePagination(n.findDescendant("MsgPgntn"))
		c.pagination.messageID, c.pagination.creationDate = n.getText(
			"MsgId",
		), fmt.Sprintf(
			"%.10s",
			n.getText("CreDtTm"),
		)
		return err
	case "Stmt":
		if !c.hasMessage {
			return parse.NewLineProblem(c.xml.getLineNumber(), "%v", c.newNotCamtError())
		}
		return c.readStatement()
	}
	return c.xml.visitChildren(c.findStatements)
}

// stmtElement is a partially parsed Stmt element: a page, with the candidate values for its number and balances.
type stmtElement struct {
	*parse.Page
	// The candidates for the number: Id, ElctrncSeqNb and LglSeqNb.
	id, electronicSeq, legalSeq string
	// The booked balances: opening (OPBD), previous closing (PRCD) and closing (CLBD).
	bookedOpening, previousClosing, bookedClosing parse.Balance
	// interim holds the first and the last interim balance (ITBD).
	interim []parse.Balance
	// pagination is the statement's StmtPgntn or, if that is absent, the pagination of its message.
	pagination pagination
	// messageNumber is the 1-based position of the enclosing message in the file.
	messageNumber int
}

func (c *reader) readStatement() error {
	s := &stmtElement{
		Page:          parse.NewPage(c.xml.getLineNumber()),
		pagination:    c.pagination,
		messageNumber: c.messageCount,
	}
	s.NumberedByMessage = true
	err := c.xml.visitChildren(func(start xml.StartElement) error {
		n, err := c.xml.readTree(start)
		switch {
		case err != nil:
			return err
		case c.file.IsStopped():
			return errStopped
		}
		return s.readChild(n)
	})
	if err != nil {
		return err
	}
	// Id has the lowest precedence, because some banks generate a new Id each time they send the statement.
	s.Number = cmp.Or(parse.TrimNumber(s.legalSeq), parse.TrimNumber(s.electronicSeq), s.id)
	s.Opening, s.Closing = cmp.Or(s.bookedOpening, s.previousClosing), s.bookedClosing
	if len(s.interim) > 0 {
		s.Opening, s.Closing = cmp.Or(s.Opening, s.interim[0]), cmp.Or(s.Closing, s.interim[len(s.interim)-1])
	}
	return c.enqueueStatement(s)
}

// readChild reads one child of the Stmt element.
func (s *stmtElement) readChild(n *node) error {
	switch n.name {
	case "Id":
		s.id = n.value
	case "ElctrncSeqNb":
		s.electronicSeq = n.value
	case "LglSeqNb":
		s.legalSeq = n.value
	case "StmtPgntn":
		s.pagination, s.NumberedByMessage = parsePagination(n), false
	case "CreDtTm":
		s.FallbackDate = cmp.Or(s.FallbackDate, s.parseDate(n))
	case "FrToDt":
		s.FallbackDate = cmp.Or(s.parseDate(n.findDescendant("ToDtTm")), s.FallbackDate)
	case "Acct":
		id := n.findDescendant("Id")
		s.Account = cmp.Or(
			id.getText("IBAN"),
			id.getText("Othr", "Id"),
			id.getText("BBAN"),
			id.getText("PrtryAcct", "Id"),
		)
		if currency := strings.ToUpper(
			n.getText("Ccy"),
		); currency != "XXX" { // XXX marks an account in several currencies
			s.SetCurrency(currency)
		}
	case "Bal":
		s.readBalance(n)
	case "TxsSummry":
		parseCount := func(total string) int {
			number, _ := strconv.Atoi(n.getText(total, "NbOfNtries")) // 0 if there is none
			return number
		}
		s.DeclaredEntries = max(parseCount("TtlNtries"), parseCount("TtlCdtNtries")+parseCount("TtlDbtNtries"))
	case "Ntry":
		return s.AddEntry(s.parseEntry(n))
	case "AddtlStmtInf":
		return s.AddRemark(n.value)
	}
	return nil
}

func (s *stmtElement) readBalance(n *node) {
	code := cmp.Or(n.getText("Tp", "CdOrPrtry", "Cd"), n.getText("Tp", "CdOrPrtry", "Prtry"), n.getText("Tp", "Cd"))
	if !slices.Contains([]string{"OPBD", "PRCD", "CLBD", "ITBD"}, code) {
		return
	}
	interim := code == "ITBD" || n.getText("Tp", "SubTp", "Cd") == "INTM"
	b := parse.Balance{Date: s.parseDate(n.findDescendant("Dt")), Interim: interim}
	b.Amount, b.Currency = s.parseAmount(n)
	s.SetCurrency(b.Currency)
	// Among several balances of one type, the earliest is the opening balance and the latest is the closing balance.
	selectBalance := func(selected *parse.Balance, isPreferred bool) {
		switch {
		case !selected.Amount.IsSet() || selected.Interim && !b.Interim || selected.Interim == b.Interim && isPreferred:
			*selected = b
		case selected.Interim == b.Interim && selected.Date == b.Date && !selected.Amount.Equal(b.Amount):
			s.Reject("has two %s balances for %s: %s and %s", code, b.Date, selected.Amount, b.Amount)
		}
	}
	switch code {
	case "OPBD":
		selectBalance(&s.bookedOpening, s.bookedOpening.Date.After(b.Date))
	case "PRCD":
		selectBalance(&s.previousClosing, s.previousClosing.Date.After(b.Date))
	case "CLBD":
		selectBalance(&s.bookedClosing, b.Date.After(s.bookedClosing.Date))
	default:
		s.interim = append(s.interim[:min(len(s.interim), 1)], b)
	}
}

// entryFieldElements are the children of Ntry that map to a dedicated field of [parse.Entry].
var entryFieldElements = []string{
	"Amt",
	"CdtDbtInd",
	"RvslInd",
	"Sts",
	"BookgDt",
	"ValDt",
	"AcctSvcrRef",
	"AddtlNtryInf",
}

func (s *stmtElement) parseEntry(n *node) *parse.Entry {
	e := &parse.Entry{
		// CdtDbtInd already encodes the direction of a reversal, so RvslInd does not change the sign.
		Reversal:    n.getText("RvslInd") == "true" || n.getText("RvslInd") == "1",
		Status:      strings.ToUpper(cmp.Or(n.getText("Sts"), n.getText("Sts", "Cd"), n.getText("Sts", "Prtry"))),
		BookingDate: s.parseDate(n.findDescendant("BookgDt")), ValueDate: s.parseDate(n.findDescendant("ValDt")),
		Reference: n.getText("AcctSvcrRef"), Text: n.getText("AddtlNtryInf"),
	}
	e.Amount, e.Currency = s.parseAmount(n)
	if e.Status == "BOOK" {
		e.Status = ""
	}
	if e.Amount.IsSet() { // otherwise the whole entry is stored unmodified in More
		isMappedElement := func(child *node) bool { return slices.Contains(entryFieldElements, child.name) }
		n.children = slices.DeleteFunc(n.children, isMappedElement)
	}
	if len(n.children) > 0 {
		e.More = n.appendJSON(nil)
	}
	return e
}

// parseAmount parses the signed amount of the balance or entry n. On failure it rejects the statement.
func (s *stmtElement) parseAmount(n *node) (amount statement.Amount, currency string) {
	text, direction := n.getText("Amt"), n.getText("CdtDbtInd")
	if found := n.findDescendant("Amt"); found != nil {
		currency = found.currency
	}
	amount, err := parse.DecodeAmount(text, parse.DecimalPoint)
	switch {
	case err != nil || strings.Trim(text, "+-.0123456789") != "":
		s.Reject("line %d: %s/Amt %.40q is not an amount", n.line, n.name, text)
	case direction != "CRDT" && direction != "DBIT":
		s.Reject("line %d: %s/CdtDbtInd %.40q is neither CRDT nor DBIT", n.line, n.name, direction)
	case amount.Sign() < 0 && direction == "CRDT":
		s.Reject("line %d: %s/Amt %s is negative, but marked CRDT", n.line, n.name, amount)
	case amount.Sign() > 0 && direction == "DBIT":
		return amount.Neg(), currency
	default:
		return amount, currency
	}
	return statement.Amount{}, currency
}

// parseDate parses the date part of n, and ignores any time and time zone after it.
func (s *stmtElement) parseDate(n *node) statement.Date {
	text := cmp.Or(n.getText("Dt"), n.getText("DtTm"), n.getText())
	if text == "" {
		return statement.Date{}
	}
	date, err := parse.DecodeBankDate(text[:min(len(text), len("2006-01-02"))])
	if err != nil {
		s.Reject("line %d: %s %v", n.line, n.name, err)
	}
	return date
}
