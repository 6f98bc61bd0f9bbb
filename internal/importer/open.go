package importer

import (
	"bytes"
	"compress/gzip"
	"io"

	"github.com/daybook/daybook/internal/importer/parse"
)

// openText decompresses r if it is gzip data, and returns its content as valid UTF-8 and the first bytes of that
// content. It returns an error for the file types in unsupportedFiles.
func openText(f *parse.File, r io.Reader, encodingName string) (text io.Reader, head []byte, err error) {
	r, head, err = peekHead(r)
	if err == nil && bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		f.AddNote("compression: gzip")
		if r, err = gzip.NewReader(r); err == nil {
			r, head, err = peekHead(r)
		}
	}
	if err != nil {
		return nil, nil, parse.WrapReadError(err)
	}
	for _, kind := range unsupportedFiles {
		if kind.signature.Match(head) {
			return nil, nil, parse.NewUnsupportedFormatError(kind.name, kind.advice)
		}
	}
	if r, err = decodeText(f, r, head, encodingName); err != nil {
		return nil, nil, err
	}
	r, head, err = peekHead(r)
	return r, head, parse.WrapReadError(err)
}

// peekHead returns a reader of all of r, and a copy of its first [parse.HeadBytes] bytes.
func peekHead(r io.Reader) (io.Reader, []byte, error) {
	head, err := io.ReadAll(io.LimitReader(r, parse.HeadBytes))
	if len(head) < parse.HeadBytes { // r is at EOF; another read from a terminal would block
		return bytes.NewReader(head), head, err
	}
	return io.MultiReader(bytes.NewReader(head), r), head, err
}
