package report

import "sync"

// Latest holds a value that any number of goroutines can follow. The zero Latest is ready for use.
type Latest[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Load gives the value, and a channel that is closed at the next Store.
func (l *Latest[T]) Load() (T, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.value, l.changed
}

// Store replaces the value, and wakes those who follow it.
func (l *Latest[T]) Store(value T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.value = value
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}
