package ingest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// ImportInput lists the files to add to the pool, and the options for parsing them.
type ImportInput struct {
	// Paths are the files. The path "-" means Stdin.
	Paths   []string
	Stdin   io.Reader
	Options importer.Options
	Actor   string
}

// ImportFiles adds the files' statements to the pool in one transaction, so that an unreadable file leaves it
// unchanged.
func ImportFiles(ctx context.Context, d operations.Deployment, in ImportInput) (files []ImportedFile, err error) {
	var readErr error
	var feeds []db.FileReader
	for _, path := range in.Paths {
		feeds = append(feeds, func(add db.AddRowFunc) (db.Origin, []statement.Date, error) {
			var file ImportedFile
			file, readErr = in.readFile(ctx, path, add)
			files = append(files, file)
			return file.origin, file.ListDates(), readErr
		})
	}
	err = d.DB.ImportFiles(ctx, in.Actor, feeds)
	switch {
	case readErr != nil:
		return nil, fmt.Errorf("%w\nnothing was imported; fix the above, and repeat the command", err)
	case db.IsPermissionError(err):
		return nil, err
	case err != nil: // the commit may have succeeded, with only its response lost
		return nil, fmt.Errorf("%w\nImport the files again. That is safe: "+
			"if this import did succeed, the second copies will only count as duplicates", err)
	}
	for _, file := range files {
		for _, warning := range slices.Concat(file.Warnings, file.DescribeInvalid()) {
			d.Reportf("Warning: %s: %s", file.File, warning)
		}
	}
	if dates := ListDates(files); len(dates) > 0 {
		warnOfClosedDays(ctx, d, dates)
	}
	return files, nil
}

// warnOfClosedDays reports the first of dates that has expired, and the first unexpired one if it is closed. Errors are
// ignored: the rows are committed, and their run reports those that it holds or deletes.
func warnOfClosedDays(ctx context.Context, d operations.Deployment, dates []statement.Date) {
	expiredThrough, _ := d.DB.GetExpiredThrough(ctx)
	if !dates[0].After(expiredThrough) {
		d.Reportf("Warning: %s has expired, so its next run will count these rows and delete them.", dates[0])
	}
	if i := slices.IndexFunc(dates, func(date statement.Date) bool { return date.After(expiredThrough) }); i >= 0 {
		if closed, _ := d.DB.IsClosed(ctx, dates[i]); closed {
			d.Reportf("Warning: %s is closed, so each of its rows will be a duplicate or an exception.", dates[i])
		}
	}
}

// InspectFiles is the dry run of [ImportFiles]. It needs no database, and returns the first statements as examples.
func InspectFiles(ctx context.Context, in ImportInput) (files []ImportedFile, err error) {
	for _, path := range in.Paths {
		file, err := in.readFile(ctx, path, nil)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// readFile calls add for every row of the file at path. If add is nil, it collects examples instead.
func (in ImportInput) readFile(ctx context.Context, path string, add db.AddRowFunc) (ImportedFile, error) {
	result, input := ImportedFile{File: "stdin", Days: map[statement.Date]int64{}}, in.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return result, operations.InputErrorf("%w; check the file's path and permissions", err)
		}
		defer func() { _ = file.Close() }() // the file is opened read-only
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return result, operations.InputErrorf("%s is a directory; pass the files in it instead", path)
		}
		result.File, input = path, file
	}
	if add == nil {
		add = result.addExample
	}
	digest := sha256.New()
	hashed := io.TeeReader(interruptibleReader{ctx, input}, digest)
	summary, err := importer.Read(result.File, hashed, in.Options, func(s *statement.Statement, invalid string) error {
		result.countRow(s, invalid)
		return add(s, invalid)
	})
	if err == nil {
		// A reader may stop after its last statement, but the digest must cover the whole file.
		_, err = io.Copy(io.Discard, hashed)
	}
	result.origin = db.Origin{Name: result.File, SHA256: digest.Sum(nil)}
	result.SHA256 = hex.EncodeToString(result.origin.SHA256)
	result.Format, result.Statements = summary.Format, summary.Statements
	result.Notes, result.Warnings = summary.Notes, summary.Warnings
	result.warnOfFarDays(statement.DateOf(time.Now())) // the UTC date, because a dry run has no database
	return result, err
}

// interruptibleReader fails once ctx is done. Ctrl-C also terminates the process that writes to stdin, which appears as
// EOF, and truncated input must not be imported as a complete file.
type interruptibleReader struct {
	ctx context.Context
	io.Reader
}

func (r interruptibleReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.ctx.Err() != nil {
		return 0, r.ctx.Err()
	}
	return n, err
}
