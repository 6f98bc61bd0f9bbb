package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/daybook/daybook/internal/importer/parse"
)

var (
	utf16Prefix      = regexp.MustCompile(`^\x00?([\t-~]\x00){3}`)
	declaredEncoding = regexp.MustCompile(`^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)`)
)

// decodeText returns r converted to UTF-8. The source encoding is, in order of precedence: the byte-order mark,
// flagValue (the value of --encoding), the result of [detectEncoding], and UTF-8.
func decodeText(f *parse.File, r io.Reader, head []byte, flagValue string) (io.Reader, error) {
	name := cmp.Or(flagValue, detectEncoding(head), "UTF-8")
	sourceEncoding, err := htmlindex.Get(name)
	if err != nil {
		sourceEncoding, _ = ianaindex.IANA.Encoding(name) // nil if unknown
	}
	switch sourceEncoding {
	case nil, encoding.Replacement:
		return nil, fmt.Errorf(
			"unknown encoding %.40q; set --encoding to a name such as utf-8, windows-1251 or shift_jis",
			name)
	case unicode.UTF8:
		sourceEncoding = encoding.Nop // the UTF-8 decoder would replace invalid bytes before they reach utf8Validator
	}
	decoder, converts := unicode.BOMOverride(sourceEncoding.NewDecoder()), sourceEncoding != encoding.Nop
	switch start := string(head[:min(len(head), 4)]); {
	case start == "\xff\xfe\x00\x00" || start == "\x00\x00\xfe\xff":
		decoder, name, converts = utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM).NewDecoder(), "UTF-32", true
	case strings.HasPrefix(start, "\xff\xfe") || strings.HasPrefix(start, "\xfe\xff"):
		name, converts = "UTF-16", true
	case strings.HasPrefix(start, parse.ByteOrderMark):
		name, converts = "UTF-8", false
	}
	f.AddNote("encoding: %s", name)
	check := &utf8Validator{file: f, name: name, explicit: flagValue != "", converted: converts}
	return transform.NewReader(transform.NewReader(r, decoder), check), nil
}

// detectEncoding returns the encoding of a file that requires neither a byte-order mark nor --encoding: UTF-16 that
// begins with ASCII characters, or XML that declares its encoding. It returns "" for any other file.
func detectEncoding(head []byte) string {
	switch declared := declaredEncoding.FindSubmatch(head); {
	case utf16Prefix.Match(head) && head[0] == 0:
		return "UTF-16BE"
	case utf16Prefix.Match(head):
		return "UTF-16LE"
	case declared != nil && !bytes.HasPrefix(bytes.ToUpper(declared[1]), []byte("UTF")):
		// A declared UTF encoding is ignored: a declaration that matches byte by byte cannot be in UTF-16.
		return string(declared[1])
	}
	return ""
}

// utf8Validator is the last decoding stage. Without --encoding, it decodes invalid UTF-8 bytes as Windows-1252 and
// emits a warning. It rejects bytes that are undefined in the file's encoding, which a decoder would silently replace
// with U+FFFD.
type utf8Validator struct {
	transform.NopResetter
	file *parse.File
	// name is the source encoding. explicit is true if it was set with --encoding.
	name     string
	explicit bool
	// converted is true if a decoder ran before this stage, in which case U+FFFD marks bytes that it could not decode.
	converted bool
	// Each warning is emitted at most once.
	warnedOfFallback, warnedOfCorruption bool
	// lineCount is the number of line terminators written so far.
	lineCount int
}

func (w *utf8Validator) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	defer func() { w.lineCount += bytes.Count(src[:read], []byte("\n")) }()
	lineAt := func(offset int) int { return 1 + w.lineCount + bytes.Count(src[:offset], []byte("\n")) }
	newEncodingError := func(offset int) error {
		return parse.NewLineProblem(lineAt(offset),
			"the text is not valid %.40q; specify the file's encoding, as in --encoding windows-1250 or ibm852", w.name)
	}
	switch i := bytes.Index(src, []byte(string(utf8.RuneError))); {
	case i >= 0 && w.converted:
		return 0, 0, newEncodingError(i)
	case i >= 0 && !w.warnedOfCorruption:
		w.warnedOfCorruption = true
		w.file.AddWarning(
			"line %d contains the replacement character U+FFFD, so its text was corrupted before the import; "+
				"it is imported unchanged",
			lineAt(i),
		)
	}
	for {
		n, _, err := encoding.UTF8Validator.Transform(dst[written:], src[read:], atEOF)
		written, read = written+n, read+n
		if !errors.Is(err, encoding.ErrInvalidUTF8) {
			return written, read, err
		}
		r := charmap.Windows1252.DecodeByte(src[read])
		switch {
		case r == utf8.RuneError || w.explicit:
			return written, read, newEncodingError(read)
		case len(dst)-written < utf8.UTFMax:
			return written, read, transform.ErrShortDst
		case !w.warnedOfFallback:
			w.warnedOfFallback = true
			w.file.AddWarning("line %d has bytes that are not UTF-8, which are read as Windows-1252; "+
				"if that is wrong, specify --encoding", lineAt(read))
		}
		written, read = written+utf8.EncodeRune(dst[written:], r), read+1
	}
}
