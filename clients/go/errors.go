package flakelease

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"flakelease/internal/mint"
	"flakelease/internal/wire"
)

// The causes of a [*MintError], for [errors.Is]. The agent recovers unaided from the first five.
var (
	// ErrNoLease means that the first lease has not been granted yet.
	ErrNoLease = errors.New("flakelease: no lease yet")
	// ErrLeaseLost means that the lease was revoked, or went to another agent or to a copy of this one.
	ErrLeaseLost = errors.New("flakelease: the lease was lost")
	// ErrLeaseExpired means that the lease's window or its TTL ended before a renewal was acknowledged.
	ErrLeaseExpired = errors.New("flakelease: the lease ran out")
	// ErrClockBehind means that the clock is behind the last ID, or behind the start of the lease.
	ErrClockBehind = errors.New("flakelease: the clock is behind")
	// ErrTickUsedUp means that this tick has no IDs left. A call that waits gives it only if the
	// clock stands still.
	ErrTickUsedUp = errors.New("flakelease: the tick is used up")
	// ErrLayoutExhausted means that the clock is past the last date of the pool's layout.
	ErrLayoutExhausted = errors.New("flakelease: the layout has run out")
	// ErrNoWorker means that the agent is for counters only.
	ErrNoWorker = errors.New("flakelease: the agent holds no worker")
	// ErrShutDown means that the agent was shut down. Counters give it too.
	ErrShutDown = errors.New("flakelease: the agent was shut down")
)

// The causes of a [*CounterError], for [errors.Is]. The first three pass with no help from an operator.
var (
	// ErrCounterEmpty means that TryNext found no value, and has asked for more.
	ErrCounterEmpty = errors.New("flakelease: no value is in hand")
	// ErrCounterUnavailable means that the values ran out, and the cluster does not answer.
	ErrCounterUnavailable = errors.New("flakelease: the cluster gives no values")
	// ErrRateExceeded means that the counter has reached its line, and gives values only at its rate.
	ErrRateExceeded = errors.New("flakelease: the counter has reached its line")
	// ErrUnknownCounter means that the cluster has no counter of this name.
	ErrUnknownCounter = errors.New("flakelease: no such counter")
	// ErrCounterExhausted means that the counter has passed its maximum.
	ErrCounterExhausted = errors.New("flakelease: the counter has passed its maximum")
	// ErrCounterRefused means any other refusal, as of a bad token, or by a cluster of format 1.
	ErrCounterRefused = errors.New("flakelease: the cluster refused to give values")
)

// The reasons why an agent did not start, for [errors.Is].
var (
	// ErrInvalidConfig means that a setting is wrong, or a file cannot be used.
	ErrInvalidConfig = errors.New("flakelease: invalid configuration")
	// ErrRejected means that the cluster said no, for a reason that waiting does not mend.
	ErrRejected = errors.New("flakelease: rejected")
	// ErrNotConnected means that the agent was not ready when Connect's time was up.
	ErrNotConnected = errors.New("flakelease: not connected")
)

// MintError says why no ID was minted.
type MintError struct {
	// Err is one of the causes, such as [ErrLeaseLost].
	Err error
	// RetryAfter is how far the clock is behind for [ErrClockBehind], and within what time the next
	// tick starts for [ErrTickUsedUp].
	RetryAfter time.Duration
}

var mintCauses = [...]error{
	mint.NoLease: ErrNoLease, mint.LeaseLost: ErrLeaseLost, mint.LeaseExpired: ErrLeaseExpired,
	mint.ClockBehind: ErrClockBehind, mint.TickUsedUp: ErrTickUsedUp, mint.LayoutExhausted: ErrLayoutExhausted,
	mint.ShutDown: ErrShutDown, mint.NoWorker: ErrNoWorker,
}

// haltError gives nil if halt is none.
func haltError(halt mint.Halt) error {
	if halt.Cause == mint.None {
		return nil
	}
	return &MintError{Err: mintCauses[halt.Cause], RetryAfter: halt.Delay}
}

func (e *MintError) halt() mint.Halt {
	for cause, err := range mintCauses {
		if err == e.Err {
			return mint.Halt{Cause: mint.Cause(cause), Delay: e.RetryAfter}
		}
	}
	return mint.Halt{}
}

func (e *MintError) Error() string {
	return "flakelease: " + cmp.Or(e.halt().String(), fmt.Sprint(e.Err))
}

// Unwrap gives Err.
func (e *MintError) Unwrap() error { return e.Err }

// Code gives the cause as one word, such as clock_behind, for logs and metrics.
func (e *MintError) Code() string { return e.halt().Cause.String() }

// Temporary says whether a later call on the same agent can succeed.
func (e *MintError) Temporary() bool { return e.halt().Cause.IsTemporary() }

// CounterError says why a counter gave no value.
type CounterError struct {
	// Err is one of the causes, such as [ErrUnknownCounter].
	Err error
	// Message has the cause and the next step, for people.
	Message string
	// RetryAfter says when to try again, for [ErrRateExceeded].
	RetryAfter time.Duration
	// Refusal is the cluster's answer, if that is the cause.
	Refusal *APIError
}

var counterCodes = map[error]string{
	ErrCounterEmpty: "empty", ErrCounterUnavailable: "unavailable", ErrRateExceeded: "rate_exceeded",
	ErrUnknownCounter: "unknown_counter", ErrCounterExhausted: "counter_exhausted",
	ErrCounterRefused: "refused", ErrShutDown: "shut_down",
}

func (e *CounterError) Error() string { return "flakelease: " + e.Message }

// Unwrap gives Err, and Refusal if there is one.
func (e *CounterError) Unwrap() []error {
	if e.Refusal == nil {
		return []error{e.Err}
	}
	return []error{e.Err, e.Refusal}
}

// Code gives the cause as one word, such as rate_exceeded, for logs and metrics.
func (e *CounterError) Code() string { return counterCodes[e.Err] }

// Temporary says whether a later call can succeed with no help from an operator.
func (e *CounterError) Temporary() bool {
	return e.Err == ErrCounterEmpty || e.Err == ErrCounterUnavailable || e.Err == ErrRateExceeded
}

// APIError is a coordinator's refusal.
type APIError struct {
	// Code is the cause for programs, such as pool_exhausted. Later releases may add codes.
	Code string
	// Message has the cause and the next step, for people.
	Message string
	// RetryAfter says when the same request may succeed, or is zero if that is not known.
	RetryAfter time.Duration
}

func (e *APIError) Error() string { return fmt.Sprintf("%s (%s)", e.Message, e.Code) }

func apiError(refusal *wire.Failure) *APIError {
	retryAfter, _ := refusal.RetryAfter()
	return &APIError{Code: string(refusal.Code), Message: refusal.Message, RetryAfter: retryAfter}
}

// failureError gives nil if failure is nil.
func failureError(failure *wire.Failure) error {
	switch {
	case failure == nil:
		return nil
	case failure.Kind == wire.Refused:
		return apiError(failure)
	}
	return errors.New(failure.String())
}
