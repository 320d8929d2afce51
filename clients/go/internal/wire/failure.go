package wire

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/exact"
)

// Code is the cause of a refusal, as the cluster spells it.
type Code string

// The codes that an agent tells apart.
const (
	InvalidRequest   Code = "invalid_request"
	Unauthorized     Code = "unauthorized"
	Forbidden        Code = "forbidden"
	WrongToken       Code = "wrong_token"
	NotFound         Code = "not_found"
	UnknownPool      Code = "unknown_pool"
	UnknownCounter   Code = "unknown_counter"
	MethodNotAllowed Code = "method_not_allowed"
	Conflict         Code = "conflict"
	ClockSkew        Code = "clock_skew"
	PoolExhausted    Code = "pool_exhausted"
	LayoutExhausted  Code = "layout_exhausted"
	CounterExhausted Code = "counter_exhausted"
	LeaseClosed      Code = "lease_closed"
	TooLarge         Code = "too_large"
	RateExceeded     Code = "rate_exceeded"
	NotYet           Code = "not_yet"
)

// Kind says how far a request got.
type Kind uint8

const (
	// Refused means that a coordinator answered with an error.
	Refused Kind = iota
	// Unreachable means that no coordinator's answer came. The request may have taken effect.
	Unreachable
	// UnusableLease means that the agent handed back the lease that it was granted.
	UnusableLease
	// NoRandomness means that no token could be drawn, so no request was made.
	NoRandomness
)

// Failure says why one request did not succeed. It is never changed once it is made.
type Failure struct {
	Kind    Kind   `json:"-"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// RetryAfterMs says when the same request may succeed, if the cluster knows.
	RetryAfterMs *uint64 `json:"retry_after_ms"`
}

// Failf makes a failure that is not a refusal.
func Failf(kind Kind, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// readRefusal reads the body of an answer that is not a success. It gives nil for a body that is
// not a coordinator's.
func readRefusal(body []byte) *Failure {
	var answer struct {
		Error json.RawMessage `json:"error"`
	}
	var refusal Failure
	if exact.Decode(body, &answer, "error") != nil || exact.Decode(answer.Error, &refusal, "code", "message") != nil {
		return nil
	}
	return &refusal
}

func (f *Failure) String() string {
	switch f.Kind {
	case Refused:
		return fmt.Sprintf("%s (%s)", f.Message, f.Code)
	case UnusableLease:
		return "the lease that was granted cannot be used: " + f.Message
	}
	return f.Message
}

// RetryAfter says when the same request may succeed, if that is known.
func (f *Failure) RetryAfter() (wait time.Duration, known bool) {
	if f.RetryAfterMs == nil {
		return 0, false
	}
	return clock.Millis(*f.RetryAfterMs), true
}

// Has says whether f, which may be nil, is a refusal with one of these codes.
func (f *Failure) Has(codes ...Code) bool {
	return f != nil && f.Kind == Refused && slices.Contains(codes, f.Code)
}

// IsVerdict says whether f is a refusal that says more than that the request could not be served
// just now. A code from a later release is not.
func (f *Failure) IsVerdict() bool {
	return f.Has(InvalidRequest, Unauthorized, Forbidden, WrongToken, NotFound, UnknownPool,
		UnknownCounter, MethodNotAllowed, Conflict, ClockSkew, PoolExhausted, LayoutExhausted,
		CounterExhausted, LeaseClosed, TooLarge, RateExceeded)
}

// IsPermanent says whether asking again is useless until someone changes a setting.
func (f *Failure) IsPermanent() bool {
	return f != nil && f.Kind == UnusableLease ||
		f.Has(InvalidRequest, Unauthorized, Forbidden, UnknownPool, LayoutExhausted, TooLarge)
}
