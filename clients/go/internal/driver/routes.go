package driver

import (
	"strings"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

// leaseRoute chooses the endpoint for each request about the lease. It stays with one for as long
// as that answers, and moves to the next when it does not.
type leaseRoute struct {
	// failures has each endpoint's latest, since the last success at any.
	failures []*wire.Failure
	current  int
	// tryNext says whether current has given no useful answer to its last request.
	tryNext bool
	// chosenBy is when the request was made that last settled the choice.
	chosenBy clock.Mono
}

func (r *leaseRoute) next() (endpoint int, isRetry bool) {
	if isRetry = r.tryNext; isRetry {
		r.current = (r.current + 1) % len(r.failures)
	}
	r.tryNext = true
	return r.current, isRetry
}

// note learns from a request that was made at sent. A node whose answers are not prompt, or that
// another has overtaken, cannot keep a lease alive.
func (r *leaseRoute) note(endpoint int, sent clock.Mono, failure *wire.Failure, isPrompt bool) {
	if r.failures[endpoint] = failure; failure == nil {
		clear(r.failures)
	}
	if isUseful := failure == nil || isClusterWide(failure); isUseful && isPrompt && sent >= r.chosenBy {
		r.current, r.tryNext, r.chosenBy = endpoint, false, sent
	}
}

// likeliestCause gives the failure to report, of those since the last success. A live node's
// refusal says more than that another node is down.
func (r *leaseRoute) likeliestCause() *wire.Failure {
	if failure := r.failures[r.current]; isClusterWide(failure) {
		return failure
	}
	var causes []string
	for _, failure := range r.failures {
		if failure != nil && failure.Kind == wire.Refused {
			return failure
		} else if failure != nil {
			causes = append(causes, failure.String())
		}
	}
	if causes == nil {
		return nil
	}
	return wire.Failf(wire.Unreachable, "%s", strings.Join(causes, "; "))
}

// isClusterWide says whether any other node would have said the same. A node that is cut off, or
// that has an older token file, speaks only for itself.
func isClusterWide(failure *wire.Failure) bool {
	return failure.Has(wire.ClockSkew, wire.LeaseClosed, wire.NotYet, wire.PoolExhausted, wire.WrongToken)
}

// A node that has answered nothing about counters for this long is left for the next.
const longestSilence = 900 * time.Millisecond

// counterRoute chooses the endpoint for each request about counters, many of which may be under way.
type counterRoute struct {
	endpoints, current int
	// silentSince is since when current has had a request to answer, and has answered none.
	silentSince time.Time
	hasFailed   bool
}

func (r *counterRoute) next(now time.Time) (endpoint int, isRetry bool) {
	isRetry = r.hasFailed || !r.silentSince.IsZero() && now.Sub(r.silentSince) >= longestSilence
	if isRetry {
		r.current, r.hasFailed = (r.current+1)%r.endpoints, false
	}
	if isRetry || r.silentSince.IsZero() {
		r.silentSince = now
	}
	return r.current, isRetry
}

func (r *counterRoute) note(endpoint int, failure *wire.Failure) {
	if endpoint == r.current {
		// Any other node would have said the same of these.
		r.hasFailed = failure != nil && !failure.Has(wire.CounterExhausted, wire.RateExceeded, wire.UnknownCounter)
		r.silentSince = time.Time{}
	}
}
