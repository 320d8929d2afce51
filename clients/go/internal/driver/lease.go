package driver

import (
	"time"

	"flakelease/internal/lease"
	"flakelease/internal/mint"
	"flakelease/internal/wire"
)

// A few failures, as in a change of leader, are not logged.
const attemptsBeforeWarning = 10

// leaseDriver is the goroutine that keeps the lease.
type leaseDriver struct {
	*Driver
	holder *lease.Holder
	route  leaseRoute
	ended  chan exchange[lease.Request]
	// onClone is called when the lease has gone to a copy of this agent.
	onClone      func()
	isConnecting bool
	// warned is when a warning was last logged, if requests have failed ever since.
	warned time.Time
}

func newLeaseDriver(d *Driver, holder *lease.Holder, onClone func()) *leaseDriver {
	return &leaseDriver{
		Driver:       d,
		holder:       holder,
		route:        leaseRoute{failures: make([]*wire.Failure, len(d.settings.Endpoints))},
		ended:        make(chan exchange[lease.Request]),
		onClone:      onClone,
		isConnecting: d.settings.IsAwaited,
	}
}

// run returns once the lease is handed back, or has been left to lapse.
func (d *leaseDriver) run() {
	stop := d.stopping.Done()
	// The limit on the release is in real time too, since an injected clock may stand still.
	var giveUp <-chan time.Time
	for {
		now := d.Shared.Minter.Now()
		if request := d.holder.Poll(now, d.draw); request != nil {
			endpoint, isRetry := d.route.next()
			send(d.Driver, exchange[lease.Request]{endpoint: endpoint, request: request},
				request.Post(d.settings.Pool), isRetry, d.ended)
		}
		d.publish()
		wakeAt, running := d.holder.WakeAt()
		if !running {
			return
		}
		timer := time.NewTimer(min(wakeAt.Since(now.Mono), longestSleep))
		select {
		case <-stop:
			stop, giveUp = nil, time.After(lease.ReleaseLimit)
			d.holder.Stop(d.Shared.Minter.Now())
		case <-giveUp:
			return
		case ended := <-d.ended:
			d.onExchange(ended)
		case <-timer.C:
		}
		timer.Stop()
	}
}

func (d *leaseDriver) draw() wire.Token {
	token, failure := systemToken()
	if failure != nil {
		d.report(failure)
	}
	return token
}

func (d *leaseDriver) onExchange(e exchange[lease.Request]) {
	shared, request, reply := d.Shared, e.request, e.request.Read(e.answer)
	now := shared.Minter.Now()
	effect := d.holder.OnReply(now, request, reply)
	if reply.Failure != nil {
		shared.FailedRequests.Add(1)
		shared.Log.Debug("a request failed", "error", reply.Failure.String())
		// An old node does not know the field. The keeper does without it, at the next node.
		isOldNode := reply.Failure.Has(wire.InvalidRequest) && request.OffersToken()
		// Another endpoint has answered since this one was asked.
		isOvertaken := effect.Action == lease.Nothing && d.holder.Attempts() == 0
		if isOldNode || isOvertaken {
			return
		}
	}
	d.route.note(e.endpoint, request.Sent.Mono, reply.Failure, now.Mono.Since(request.Sent.Mono) <= d.holder.TTL()/3)
	failure := d.route.likeliestCause()
	switch {
	case effect.Action == lease.Install:
		shared.Acquisitions.Add(1)
		d.logLease("acquired a lease", reply.Lease)
	case effect.Action == lease.Adopt:
		shared.Renewals.Add(1)
		shared.Adoptions.Add(1)
		d.logLease("a restored cluster adopted the lease", reply.Lease)
	case effect.Action == lease.Extend:
		shared.Renewals.Add(1)
	case effect.Action == lease.Reject:
		failure = wire.Failf(wire.UnusableLease, "%s", effect.Reason)
	case effect.IsToClone:
		d.onClone()
	case reply.IsReleased():
		// Handing back an unusable lease does not mend what was wrong with it.
		return
	}
	d.report(failure)
}

// logLease lets the logs say which process minted an ID, after the cluster has forgotten.
func (d *leaseDriver) logLease(message string, granted *wire.Lease) {
	d.Shared.Log.Info(message, "workers", wire.WorkerRanges(granted.Workers), "epoch", granted.Epoch)
}

// report puts failure, which may be nil, in the status.
func (d *leaseDriver) report(failure *wire.Failure) {
	d.Shared.LastFailure.Store(failure)
	if failure == nil {
		d.warned = time.Time{}
		return
	}
	isSerious := failure.IsPermanent() || d.holder.Attempts() >= attemptsBeforeWarning
	if isSerious && time.Since(d.warned) >= betweenWarnings && !d.isConnecting {
		d.Shared.Log.Warn("cannot get or renew a lease", "error", failure.String())
		d.warned = time.Now()
	}
}

// publish tells of a change in the status, and ends the wait of a caller that is connecting.
func (d *leaseDriver) publish() {
	switch status := d.Shared.Publish(); {
	case !d.isConnecting:
	case status.Halt.Cause == mint.None:
		d.isConnecting = false
		d.Connected <- nil
	case status.LastFailure.IsPermanent():
		d.isConnecting = false
		d.Connected <- status.LastFailure
	}
}
