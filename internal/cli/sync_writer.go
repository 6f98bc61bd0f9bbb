package cli

import (
	"io"
	"os"
	"sync"
)

// synchronizeWriter makes writer safe for concurrent use, since commands report progress and lock waits from background
// goroutines. An *os.File is already safe, and is returned unwrapped so that callers can detect a file or a terminal.
func synchronizeWriter(writer io.Writer, mutex *sync.Mutex) io.Writer {
	switch writer.(type) {
	case nil:
		return io.Discard
	case *os.File:
		return writer
	}
	return syncWriter{writer: writer, mutex: mutex}
}

// syncWriter holds mutex during each call to writer.
type syncWriter struct {
	writer io.Writer
	mutex  *sync.Mutex
}

func (w syncWriter) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.writer.Write(data)
}
