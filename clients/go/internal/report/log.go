package report

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// This many lines can wait for a logger that is behind. Debug lines get only half of the room.
const maxWaitingLines = 1024

// LogQueue passes lines to the user's logger, in order, from a goroutine that lives only while there
// are any. So a logger that blocks holds up nothing else. Any goroutine may use it.
type LogQueue struct {
	mu      sync.Mutex
	waiting []line
	// written is closed once nothing waits. It is nil while no goroutine writes.
	written chan struct{}
}

type line struct {
	handler slog.Handler
	record  slog.Record
	// droppedAfter counts the lines above the debug level that came next, and found no room.
	droppedAfter int
}

// Wrap gives a logger that writes to log through the queue.
func (q *LogQueue) Wrap(log *slog.Logger) *slog.Logger { return slog.New(queued{q, log.Handler()}) }

// Flush waits until every line is written, or ctx ends.
func (q *LogQueue) Flush(ctx context.Context) {
	q.mu.Lock()
	written := q.written
	q.mu.Unlock()
	if written != nil {
		select {
		case <-written:
		case <-ctx.Done():
		}
	}
}

func (q *LogQueue) add(l line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch count := len(q.waiting); {
	case l.record.Level < slog.LevelInfo && count >= maxWaitingLines/2:
	case count >= maxWaitingLines:
		q.waiting[count-1].droppedAfter++
	default:
		q.waiting = append(q.waiting, l)
	}
	if q.written == nil {
		q.written = make(chan struct{})
		go q.drain()
	}
}

func (q *LogQueue) drain() {
	for l, ok := q.take(); ok; l, ok = q.take() {
		write(l.handler, l.record)
		if l.droppedAfter > 0 {
			warning := slog.NewRecord(time.Now(), slog.LevelWarn, "the logger fell behind, and lines were dropped", 0)
			warning.Add("lines", l.droppedAfter)
			write(l.handler, warning)
		}
	}
}

func (q *LogQueue) take() (l line, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		close(q.written)
		q.waiting, q.written = nil, nil
		return line{}, false
	}
	l, q.waiting = q.waiting[0], q.waiting[1:]
	return l, true
}

func write(handler slog.Handler, record slog.Record) {
	if ctx := context.Background(); handler.Enabled(ctx, record.Level) {
		// There is nowhere to report a logger that fails.
		_ = handler.Handle(ctx, record)
	}
}

// queued is the slog.Handler of a queue.
type queued struct {
	queue *LogQueue
	inner slog.Handler
}

// Enabled leaves the question to the queue's goroutine, since asking can block too.
func (h queued) Enabled(context.Context, slog.Level) bool { return true }

func (h queued) Handle(_ context.Context, record slog.Record) error {
	h.queue.add(line{handler: h.inner, record: record.Clone()})
	return nil
}

func (h queued) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queued{h.queue, h.inner.WithAttrs(attrs)}
}

func (h queued) WithGroup(name string) slog.Handler { return queued{h.queue, h.inner.WithGroup(name)} }
