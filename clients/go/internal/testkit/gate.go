package testkit

import (
	"strings"
	"sync"
	"sync/atomic"
)

// Gate blocks goroutines for a test. The zero Gate is open.
type Gate struct {
	held   sync.WaitGroup
	isShut atomic.Bool
	caught atomic.Int64
}

// Shut makes Pass block until Open. Call it once.
func (g *Gate) Shut() {
	g.held.Add(1)
	g.isShut.Store(true)
}

// Admit lets later calls through, and keeps those that are caught.
func (g *Gate) Admit() { g.isShut.Store(false) }

// Open lets every call through.
func (g *Gate) Open() { g.held.Done() }

// Caught counts the calls that found the gate shut.
func (g *Gate) Caught() int64 { return g.caught.Load() }

// Pass waits while the gate is shut.
func (g *Gate) Pass() {
	if g.isShut.Load() {
		g.caught.Add(1)
		g.held.Wait()
	}
}

// Log is a buffer behind a gate. Any goroutine may use it.
type Log struct {
	Gate Gate
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(data []byte) (int, error) {
	l.Gate.Pass()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
