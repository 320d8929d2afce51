package lease

import (
	"fmt"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

// Terms say what to ask for. The cluster chooses what is left at zero.
type Terms struct {
	Holder  string
	Workers uint32
	TTL     time.Duration
}

// Call is the route of a request.
type Call uint8

// The calls.
const (
	Acquire Call = iota
	Renew
	Release
)

// Request is a request to the cluster. Hand it back with its reply.
type Request struct {
	Call Call
	Sent clock.Now
	// Epoch names the lease of a renewal or a release.
	Epoch            uint64
	Token, NextToken wire.Token
	// Terms are an acquisition's, and LastUsed is a release's.
	Terms    Terms
	LastUsed *clock.Wall
	// Evidence is what the request says of the agent's last lease. A release says nothing.
	Evidence *wire.Evidence
}

// OffersToken says whether the request names a next token.
func (r *Request) OffersToken() bool { return r.NextToken != "" }

// Post encodes the request, for a pool whose name is fit for a path.
func (r *Request) Post(pool string) wire.Post {
	path := "/v1/pools/" + pool + "/leases"
	var body any
	switch r.Call {
	case Acquire:
		body = wire.Acquire{Token: r.Token, Now: r.Sent.Wall, Holder: r.Terms.Holder,
			Workers: r.Terms.Workers, TTLMs: uint64(r.Terms.TTL.Milliseconds())}
	case Renew:
		path += fmt.Sprintf("/%d/renew", r.Epoch)
		body = wire.Renew{Token: r.Token, NextToken: r.NextToken, Now: r.Sent.Wall}
	case Release:
		path += fmt.Sprintf("/%d/release", r.Epoch)
		body = wire.Release{Token: r.Token, NextToken: r.NextToken, LastUsed: r.LastUsed}
	}
	return wire.NewPost(path, body, r.Evidence)
}

// Read decodes the answer to the request.
func (r *Request) Read(answer wire.Answer) (reply Reply) {
	if r.Call == Release {
		return Reply{Failure: answer.Released()}
	}
	if reply.Lease, reply.Failure = answer.Lease(); reply.Failure == nil {
		reply.Stamp = answer.Stamp
	}
	return reply
}

// Reply is what became of a request: a lease, a failure, or neither if it was a release.
type Reply struct {
	Lease *wire.Lease
	// Stamp comes with a lease, unless the cluster has format 1.
	Stamp   wire.Stamp
	Failure *wire.Failure
}

// IsReleased says whether the reply confirms a release.
func (r Reply) IsReleased() bool { return r.Lease == nil && r.Failure == nil }

// Action is what the generator must do.
type Action uint8

const (
	// Nothing leaves it alone.
	Nothing Action = iota
	// Install starts a new lease.
	Install
	// Extend raises the limits of the installed lease.
	Extend
	// Adopt carries the installed lease on under a new epoch.
	Adopt
	// Lose ends the installed lease.
	Lose
	// Reject means that a lease was granted, and is being handed back.
	Reject
)

// Effect is what a reply has changed.
type Effect struct {
	Action Action
	// Lease has the ceiling that the agent may use, which may be below the acknowledged one.
	Lease    wire.Lease
	Deadline clock.Mono
	// Reason says why a lease was rejected.
	Reason string
	// IsToClone says whether a lease that was lost went to a copy of the agent.
	IsToClone bool
}
