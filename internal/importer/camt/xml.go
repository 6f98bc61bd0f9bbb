package camt

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/importer/parse"
)

const (
	// maxXMLDepth keeps an entry within the nesting limit of details once it is converted to JSON.
	maxXMLDepth = 28
	// maxXMLElements limits the memory that one entry uses.
	maxXMLElements = 1_000_000
	// maxXMLNameBytes limits the total length of the distinct element names. It is far above the total of the names
	// that ISO 20022 defines for a statement.
	maxXMLNameBytes = 64 << 10
	// maxTagBytes limits a tag with its attributes. In memory, an attribute can use twenty times its length.
	maxTagBytes = 64 << 10
)

var errLongToken = fmt.Errorf("an XML tag is longer than %d KiB, or a text is longer than %d MiB",
	maxTagBytes>>10, details.MaxBytes>>20)

// tokenLimitReader returns errLongToken as soon as a token exceeds its limit, because xml.Decoder buffers whole tokens.
type tokenLimitReader struct {
	*bufio.Reader
	remaining int
	last      byte
}

func (l *tokenLimitReader) ReadByte() (byte, error) {
	b, err := l.Reader.ReadByte()
	if l.last == '<' && l.remaining >= details.MaxBytes-1 && b != '!' { // the token is a tag
		l.remaining = maxTagBytes
	}
	l.last, l.remaining = b, l.remaining-1
	if l.remaining < 0 {
		return 0, errLongToken
	}
	return b, err
}

// xmlReader streams elements within limits on size and depth.
type xmlReader struct {
	decoder *xml.Decoder
	input   tokenLimitReader
	depth   int
	// names interns the element names.
	names     map[string]string
	nameBytes int
	// These fields describe the element that is being loaded into memory: its offset in the file, its element count,
	// and the size of its text as JSON.
	offset                 int64
	elementCount, textSize int
	// checkSkipped is called for each line of the text between the parsed elements.
	checkSkipped func(text string, line int) error
}

func newXMLReader(r io.Reader, checkSkipped func(string, int) error) *xmlReader {
	x := &xmlReader{
		input: tokenLimitReader{Reader: bufio.NewReader(r)}, names: map[string]string{}, checkSkipped: checkSkipped,
	}
	x.decoder = xml.NewDecoder(&x.input)
	x.decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	return x
}

func (x *xmlReader) getLineNumber() int {
	line, _ := x.decoder.InputPos()
	return line
}

// readToken returns the next token, or nil at the end of the file.
func (x *xmlReader) readToken() (xml.Token, error) {
	x.input.remaining = details.MaxBytes
	token, err := x.decoder.Token()
	switch token := token.(type) {
	case xml.StartElement:
		x.depth++
		x.elementCount++
		x.textSize += len(token.Name.Local) + parse.EstimateQuotedSize(getCurrencyAttribute(token))
	case xml.EndElement:
		x.depth--
	case xml.CharData:
		x.textSize += parse.EstimateQuotedSize(bytes.TrimSpace(token))
	}
	syntax, malformed := errors.AsType[*xml.SyntaxError](err)
	switch {
	case x.input.remaining < 0:
		return nil, parse.NewLineProblem(x.getLineNumber(), "%v", errLongToken)
	case x.decoder.InputOffset()-x.offset > parse.MaxRecordBytes ||
		x.textSize > details.MaxBytes || x.elementCount > maxXMLElements:
		return nil, parse.NewLineProblem(x.getLineNumber(),
			"an XML element is too large: the limits are %d MiB in all, %d MiB of text and %d elements",
			parse.MaxRecordBytes>>20, details.MaxBytes>>20, maxXMLElements)
	case x.depth > maxXMLDepth:
		return nil, parse.NewLineProblem(x.getLineNumber(), "XML elements are nested more than %d deep", maxXMLDepth)
	case malformed && strings.HasPrefix(syntax.Msg, "unexpected EOF"):
		return nil, parse.NewLineProblem(syntax.Line, "the file is truncated; download or export it again")
	case malformed:
		return nil, parse.NewLineProblem(syntax.Line, "the XML is not valid: %.100q", syntax.Msg)
	case errors.Is(err, io.EOF):
		return nil, nil
	}
	return token, parse.WrapReadError(err)
}

// visitChildren calls visit for each child of the current element. visit must consume the child through its end tag.
func (x *xmlReader) visitChildren(visit func(xml.StartElement) error) error {
	for {
		x.offset, x.elementCount, x.textSize = x.decoder.InputOffset(), 0, 0
		line := x.getLineNumber()
		token, err := x.readToken()
		switch token := token.(type) {
		case nil, xml.EndElement:
			return err
		case xml.StartElement:
			err = visit(token)
		case xml.CharData:
			for text := range bytes.Lines(token) {
				if err = x.checkSkipped(string(text), line); err != nil {
					break
				}
				line++
			}
		}
		if err != nil {
			return err
		}
	}
}

// readTree reads the whole element that start begins into memory.
func (x *xmlReader) readTree(start xml.StartElement) (*node, error) {
	name, known := x.names[start.Name.Local]
	if !known {
		name = start.Name.Local
		x.names[name], x.nameBytes = name, x.nameBytes+len(name)
	}
	if x.nameBytes > maxXMLNameBytes {
		return nil, parse.NewLineProblem(x.getLineNumber(), "the distinct names of the XML elements exceed %d KiB",
			maxXMLNameBytes>>10)
	}
	n := &node{name: name, currency: getCurrencyAttribute(start), line: x.getLineNumber()}
	var value []byte
	for {
		token, err := x.readToken()
		switch token := token.(type) {
		case nil, xml.EndElement:
			n.value = string(bytes.TrimSpace(value))
			return n, err
		case xml.CharData:
			value = append(value, token...)
		case xml.StartElement:
			child, err := x.readTree(token)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	}
}

func getCurrencyAttribute(start xml.StartElement) (currency string) {
	for _, attribute := range start.Attr {
		if attribute.Name.Local == "Ccy" {
			currency = strings.ToUpper(strings.TrimSpace(attribute.Value))
		}
	}
	return currency
}
