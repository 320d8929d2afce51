package driver

import (
	"time"

	"flakelease/internal/counter"
	"flakelease/internal/wire"
)

const (
	// An agent with more counters than this to fetch for lets the rest wait.
	maxInFlight = 256
	// After a look at every counter, the next waits for at least this many times as long as it took.
	restFactor = 4
	// This is well short of what the keeper would take for a suspend.
	longestRest = 500 * time.Millisecond
	// Failures that last less than this, as in a change of leader, are not logged.
	warnAfter = 5 * time.Second
)

// counterDriver is the goroutine that keeps the counters supplied.
type counterDriver struct {
	*Driver
	keeper   *counter.Keeper
	route    counterRoute
	entries  map[string]*Entry
	ended    chan exchange[counter.Request]
	inFlight int
	cloned   chan struct{}
	// nextRound is when every counter is next looked at. Callers do not say that a reserve runs low.
	nextRound time.Time
	// warnAt is when to warn, if requests go on failing until then.
	warnAt       time.Time
	isConnecting bool
}

func newCounterDriver(d *Driver, keeper *counter.Keeper) *counterDriver {
	if d.settings.CountersOnly {
		keeper.MakeContact()
	}
	return &counterDriver{
		Driver:       d,
		keeper:       keeper,
		route:        counterRoute{endpoints: len(d.settings.Endpoints)},
		entries:      map[string]*Entry{},
		ended:        make(chan exchange[counter.Request]),
		cloned:       make(chan struct{}, 1),
		isConnecting: d.settings.IsAwaited && d.settings.CountersOnly,
	}
}

// refusedAsClone may be called from any goroutine.
func (d *counterDriver) refusedAsClone() { notify(d.cloned) }

// run returns at the shutdown.
func (d *counterDriver) run() {
	for {
		if !time.Now().Before(d.nextRound) {
			d.round()
		}
		timer := time.NewTimer(time.Until(d.nextRound))
		select {
		case <-d.stopping.Done():
			return
		case <-d.cloned:
			d.keeper.RefusedAsClone(d.Shared.Minter.Now())
		case ended := <-d.ended:
			d.onExchange(ended)
		case <-d.Registry.news:
			for _, entry := range d.Registry.takeAnnounced() {
				d.entries[entry.Name] = entry
				d.keeper.Open(d.Shared.Minter.Now(), entry.Name, &entry.Stock)
				d.poll(entry)
			}
		case <-timer.C:
		}
		timer.Stop()
	}
}

func (d *counterDriver) round() {
	started := time.Now()
	d.nextRound = started.Add(longestSleep)
	d.send(d.keeper.PollContact(d.Shared.Minter.Now()))
	for name, entry := range d.entries {
		supply := d.keeper.Supplies[name]
		if !supply.HasHadValues() && supply.Outlook.Failure != nil && d.Registry.forgetIfUnused(entry, started) {
			delete(d.keeper.Supplies, name)
			delete(d.entries, name)
		} else {
			d.poll(entry)
		}
	}
	// However many counters there are, replies get most of this goroutine's time.
	if rested := time.Now().Add(min(restFactor*time.Since(started), longestRest)); rested.After(d.nextRound) {
		d.nextRound = rested
	}
}

func (d *counterDriver) poll(entry *Entry) {
	if d.inFlight >= maxInFlight || d.Registry.IsClosed() {
		return
	}
	now, supply := d.Shared.Minter.Now(), d.keeper.Supplies[entry.Name]
	readDemand := func() counter.Demand { return d.Registry.demand(entry) }
	d.send(d.keeper.PollCounter(now, entry.Name, readDemand))
	if outlook, _ := entry.Outlook.Load(); outlook != supply.Outlook {
		entry.Outlook.Store(supply.Outlook)
	}
	// A retry can be due before the next round.
	if wait := supply.Due().Since(now.Mono); wait > 0 && wait < time.Until(d.nextRound) && readDemand().Values > 0 {
		d.nextRound = time.Now().Add(wait)
	}
}

func (d *counterDriver) send(request *counter.Request) {
	if request != nil {
		endpoint, isRetry := d.route.next(time.Now())
		d.inFlight++
		send(d.Driver, exchange[counter.Request]{endpoint: endpoint, request: request}, request.Post(), isRetry, d.ended)
	}
}

func (d *counterDriver) onExchange(e exchange[counter.Request]) {
	request, reply, now := e.request, e.request.Read(e.answer), d.Shared.Minter.Now()
	d.inFlight--
	d.route.note(e.endpoint, reply.Failure)
	d.Registry.unlessClosed(func() {
		if d.keeper.OnReply(now, request, reply) {
			d.Shared.Segments.Add(1)
		}
	})
	if entry := d.entries[request.Name]; entry != nil {
		entry.Outlook.Store(d.keeper.Supplies[entry.Name].Outlook)
		d.poll(entry)
	}
	if reply.Failure != nil {
		d.Shared.FailedRequests.Add(1)
		d.Shared.Log.Debug("a request about counters failed", "error", reply.Failure.String())
	}
	// The callers of one counter hear why it was refused, and it says nothing of the others.
	if !request.IsContact() && reply.Failure.IsVerdict() {
		reply.Failure = nil
	}
	d.report(reply.Failure)
}

func (d *counterDriver) report(failure *wire.Failure) {
	// With no lease, the status is about these requests.
	if d.settings.CountersOnly {
		d.Shared.LastFailure.Store(failure)
	}
	if d.isConnecting && (failure == nil || failure.IsVerdict()) {
		d.isConnecting = false
		d.Connected <- failure
	}
	switch now := time.Now(); {
	case failure == nil:
		d.warnAt = time.Time{}
	case d.warnAt.IsZero():
		d.warnAt = now.Add(warnAfter)
	case !now.Before(d.warnAt):
		d.Shared.Log.Warn("cannot reach the cluster for counters", "error", failure.String())
		d.warnAt = now.Add(betweenWarnings)
	}
}
