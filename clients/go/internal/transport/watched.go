package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf16"
)

const (
	lookEvery = time.Second
	// This is several times the size of a system's whole CA bundle.
	maxFileBytes = 4 << 20
)

// watched is a value that is built from a file, and built again when the file is replaced. While
// the file is broken, the last good value stays in use.
//
// Whoever uses the value looks at the file if a second has passed since the last look. Contents are
// compared, not times, so it works however a file is replaced: in place, by rename, or through the
// symbolic links of a Kubernetes secret.
type watched[T any] struct {
	value      atomic.Pointer[T]
	what, path string
	build      func(text string) (*T, error)
	log        *slog.Logger
	// follows is false with no file, and for a pipe, which can be read only once.
	follows bool

	looking  sync.Mutex
	nextLook time.Time
	// These are what the last look found, good or not, so that each change is logged once.
	seenText, seenError string
}

// fixed gives a value that has no file.
func fixed[T any](value *T) *watched[T] {
	w := new(watched[T])
	w.value.Store(value)
	return w
}

func watch[T any](what, path string, log *slog.Logger, build func(string) (*T, error)) (*watched[T], error) {
	w := &watched[T]{what: what, path: path, build: build, log: log, nextLook: time.Now().Add(lookEvery)}
	text, isRegular, err := readText(path)
	w.seenText, w.follows = text, isRegular
	return w, w.use(text, err)
}

// use builds the value from text, unless the file could not be read.
func (w *watched[T]) use(text string, err error) error {
	var value *T
	if err == nil {
		value, err = w.build(text)
	}
	if err != nil {
		return fmt.Errorf("cannot use the %s %s: %w", w.what, w.path, err)
	}
	w.value.Store(value)
	return nil
}

func (w *watched[T]) get() *T {
	if w.follows && w.looking.TryLock() {
		defer w.looking.Unlock()
		if now := time.Now(); !now.Before(w.nextLook) {
			w.nextLook = now.Add(lookEvery)
			w.look()
		}
	}
	return w.value.Load()
}

func (w *watched[T]) look() {
	text, _, err := readText(w.path)
	var cause string
	if err != nil {
		cause = err.Error()
	}
	if text == w.seenText && cause == w.seenError {
		return
	}
	w.seenText, w.seenError = text, cause
	if err := w.use(text, err); err != nil {
		w.log.Warn("the previous contents of a file stay in use", "error", err)
	} else {
		w.log.Info("reloaded a file", "file", w.path)
	}
}

// readText reads UTF-8, or the UTF-16 that PowerShell writes, and drops a byte order mark.
func readText(path string) (text string, isRegular bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", false, errors.Unwrap(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", false, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return "", false, errors.New("it is over 4 MiB")
	}
	if wide, isWide := bytes.CutPrefix(data, []byte{0xff, 0xfe}); isWide {
		units := make([]uint16, len(wide)/2)
		for i := range units {
			units[i] = binary.LittleEndian.Uint16(wide[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	return string(bytes.TrimPrefix(data, []byte("\ufeff"))), info.Mode().IsRegular(), err
}
