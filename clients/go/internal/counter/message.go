package counter

import (
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

// Request asks for a segment of the counter Name. With no Name it is a contact, which only shows
// the evidence. Hand it back with its reply.
type Request struct {
	// Serial counts an agent's requests, from 1.
	Serial uint64
	Name   string
	Take   wire.TakeSegment
	// Stamp is the agent's last.
	Stamp wire.Stamp
}

// IsContact says whether the request only shows the evidence.
func (r *Request) IsContact() bool { return r.Name == "" }

// Post encodes the request. The counter's name is fit for a path.
func (r *Request) Post() wire.Post {
	var evidence *wire.Evidence
	if r.Stamp != "" {
		evidence = &wire.Evidence{Stamp: r.Stamp}
	}
	if r.IsContact() {
		return wire.NewPost("/v1/evidence", struct{}{}, evidence)
	}
	return wire.NewPost("/v1/counters/"+r.Name+"/segments", r.Take, evidence)
}

// Read decodes the answer to the request.
func (r *Request) Read(answer wire.Answer) Reply {
	reply := Reply{Stamp: answer.Stamp}
	if r.IsContact() {
		reply.Failure = answer.Contacted()
	} else {
		reply.Segment, reply.Failure = answer.Segment()
	}
	// Release 0.1.0 has no such route. This is what a later one says at format 1.
	if reply.Failure.Has(wire.NotFound) {
		reply.Failure = &wire.Failure{Code: wire.Conflict, Message: "a counter needs format 2, and " +
			"this node's release has only format 1: restart every member with a later one, and run " +
			"`flakelease cluster upgrade`"}
	}
	return reply
}

// Reply is what became of a request. With no Failure it has a Segment, unless it is to a contact.
type Reply struct {
	Segment wire.Segment
	Stamp   wire.Stamp
	Failure *wire.Failure
}

// Demand is what callers want that the stock cannot give them.
type Demand struct {
	// Values is how many they are waiting for.
	Values uint64
	// IsOneCall says whether one call is waiting for them all, and so has no use for fewer.
	IsOneCall bool
	// Calls is how many calls have ever found too few.
	Calls uint64
}

// Outlook says why a counter's callers may be short of values.
type Outlook struct {
	// Failure is the last request's, if it failed.
	Failure *wire.Failure
	// The calls up to AnsweredCalls began before a request that the cluster has answered.
	AnsweredCalls uint64
	// WasCutShort says whether the last segment had fewer values than were asked for.
	WasCutShort bool
	// If isSilent, the cluster has answered none of the requests since silentSince.
	isSilent    bool
	silentSince clock.Mono
}

// Silence says for how long the cluster has answered none of the requests.
func (o Outlook) Silence(now clock.Mono) time.Duration {
	if !o.isSilent {
		return 0
	}
	return now.Since(o.silentSince)
}
