package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// lineWriter writes one page of changes as JSON Lines. A change appended to a partial line could not be parsed and
// would be lost, so lineWriter writes only complete lines, and starts on a new line.
type lineWriter struct {
	output io.Writer
	// pending buffers complete lines that have not been written yet.
	pending bytes.Buffer
	started bool
}

// writeThreshold is the buffer size, in bytes, at which pending lines are written.
const writeThreshold = 64 << 10

// WriteLine buffers line, which must end in a newline.
func (w *lineWriter) WriteLine(line []byte) error {
	if !w.started && hasPartialLastLine(w.output) {
		w.pending.WriteByte('\n')
	}
	w.started = true

	w.pending.Write(escapeJSON(line))
	if w.pending.Len() < writeThreshold {
		return nil
	}
	return w.writePending()
}

// Flush writes the pending lines, and syncs the output if it is a regular file. The changes may be acknowledged only
// after it returns nil.
func (w *lineWriter) Flush() error {
	if err := w.writePending(); err != nil {
		return err
	}
	if file, _ := statRegularFile(w.output); file != nil {
		return file.Sync()
	}
	return nil
}

// writePending writes the pending lines. After a short write to a regular file, for example on a full disk, it
// truncates the trailing partial line.
func (w *lineWriter) writePending() error {
	defer w.pending.Reset()
	n, err := w.output.Write(w.pending.Bytes())
	if err == nil {
		return nil
	}
	partial := int64(n - bytes.LastIndexByte(w.pending.Bytes()[:n], '\n') - 1)
	if file, size := statRegularFile(w.output); file != nil && partial > 0 {
		_, seekErr := file.Seek(size-partial, io.SeekStart)
		err = errors.Join(err, seekErr, file.Truncate(size-partial))
	}
	return fmt.Errorf("cannot write the changes: %w; they are not marked as read, so repeat the command", err)
}

// hasPartialLastLine reports whether output is a file that does not end in a newline, as can happen after a crash. It
// reopens the file, because a shell opens it write-only. It returns false if output is not a readable regular file.
func hasPartialLastLine(output io.Writer) bool {
	file, size := statRegularFile(output)
	if file == nil || size == 0 {
		return false
	}
	readable, err := os.Open(fmt.Sprint("/dev/fd/", file.Fd()))
	if err != nil {
		return false
	}
	defer func() { _ = readable.Close() }()
	var last [1]byte
	_, err = readable.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// statRegularFile returns output as a file, with its size in bytes. It returns nil unless output is a regular file.
func statRegularFile(output io.Writer) (file *os.File, size int64) {
	file, ok := output.(*os.File)
	if !ok {
		return nil, 0
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	return file, info.Size()
}
