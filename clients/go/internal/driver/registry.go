package driver

import (
	"sync"
	"sync/atomic"
	"time"

	"flakelease/internal/counter"
	"flakelease/internal/report"
)

// A counter that has never had a value is forgotten when no call has been in it for this long.
const forgetAfter = 10 * time.Second

// Entry is one counter, as its callers and the driver share it.
type Entry struct {
	Stock counter.Stock
	Name  string
	// Outlook is stored anew after each reply, which wakes the callers that are waiting.
	Outlook report.Latest[counter.Outlook]

	// The registry's lock guards the rest.
	awaitedValues, waitingCalls, shortCalls uint64
	// users counts the calls between Enter and Leave, and left is when one last left.
	users       int
	left        time.Time
	isAnnounced bool
}

// Registry finds an agent's counters by name, and passes news from their callers to the driver.
type Registry struct {
	mu      sync.Mutex
	entries map[string]*Entry
	// announced has the counters that are new, or in which a caller has found too few values. The
	// driver hears of them through news.
	announced []*Entry
	news      chan struct{}
	isClosed  atomic.Bool
	closed    chan struct{}
}

// NewRegistry makes a registry with no counters.
func NewRegistry() *Registry {
	return &Registry{entries: map[string]*Entry{}, news: make(chan struct{}, 1), closed: make(chan struct{})}
}

// Enter gives the counter of this name, which is not forgotten until Leave. The driver hears of a
// new one, and fetches its first values.
func (r *Registry) Enter(name string) *Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.entries[name]
	if entry == nil {
		entry = &Entry{Name: name}
		r.entries[name] = entry
		r.announce(entry)
	}
	entry.users++
	return entry
}

// Leave undoes one Enter.
func (r *Registry) Leave(entry *Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry.users, entry.left = entry.users-1, time.Now()
}

// Ask tells the driver that a call has found too few values, and gives that call's number. A call
// that will wait names the values that it needs, and must Withdraw them afterwards.
func (r *Registry) Ask(entry *Entry, awaited uint64) (call uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry.awaitedValues += awaited
	entry.waitingCalls += min(awaited, 1)
	entry.shortCalls++
	r.announce(entry)
	return entry.shortCalls
}

// Withdraw ends a call's wait for values.
func (r *Registry) Withdraw(entry *Entry, awaited uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry.awaitedValues -= awaited
	entry.waitingCalls--
}

// Closed is closed once no more values are given.
func (r *Registry) Closed() <-chan struct{} { return r.closed }

// IsClosed says whether Close has been called.
func (r *Registry) IsClosed() bool { return r.isClosed.Load() }

// Close ends every counter for good, and wakes their callers.
func (r *Registry) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isClosed.Swap(true) {
		close(r.closed)
	}
	for _, entry := range r.entries {
		entry.Stock.Clear()
	}
}

// unlessClosed runs add, which may add to a stock. So no value is given once Close has returned.
func (r *Registry) unlessClosed(add func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.IsClosed() {
		add()
	}
}

func (r *Registry) announce(entry *Entry) {
	if !entry.isAnnounced {
		entry.isAnnounced, r.announced = true, append(r.announced, entry)
		notify(r.news)
	}
}

func (r *Registry) takeAnnounced() (entries []*Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries, r.announced = r.announced, nil
	for _, entry := range entries {
		entry.isAnnounced = false
	}
	return entries
}

func (r *Registry) demand(entry *Entry) counter.Demand {
	r.mu.Lock()
	defer r.mu.Unlock()
	return counter.Demand{Values: entry.awaitedValues, IsOneCall: entry.waitingCalls == 1, Calls: entry.shortCalls}
}

// forgetIfUnused forgets a counter that has never had a value. Otherwise each misspelt name would be
// kept for ever. A handle that still has the entry finds its stock empty, and then calls Enter.
func (r *Registry) forgetIfUnused(entry *Entry, now time.Time) (forgotten bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	forgotten = entry.users == 0 && !entry.isAnnounced && now.Sub(entry.left) >= forgetAfter
	if forgotten {
		delete(r.entries, entry.Name)
	}
	return forgotten
}

// notify leaves a signal in a channel of capacity 1, unless one is there already.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
