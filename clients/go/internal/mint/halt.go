package mint

import "time"

// Cause says why no ID was minted.
type Cause uint8

// The causes. None means that minting succeeded.
const (
	None Cause = iota
	NoLease
	LeaseLost
	LeaseExpired
	ClockBehind
	TickUsedUp
	LayoutExhausted
	ShutDown
	NoWorker
)

// String gives the cause as one word, for logs and metrics.
func (c Cause) String() string {
	return [...]string{"", "no_lease", "lease_lost", "lease_expired", "clock_behind", "tick_used_up",
		"layout_exhausted", "shut_down", "no_worker"}[c]
}

// IsTemporary says whether a later call on the same agent can succeed.
func (c Cause) IsTemporary() bool {
	return c != LayoutExhausted && c != ShutDown && c != NoWorker
}

// Halt is the outcome of a mint. It is a plain value, so that waiting one out allocates nothing.
type Halt struct {
	Cause Cause
	// Delay is how far the clock is behind, or within what time the next tick starts.
	Delay time.Duration
}

// String gives the cause and the next step, for people.
func (h Halt) String() string {
	return [...]string{
		NoLease:   "no lease has been granted yet; the agent keeps asking, and its status says why",
		LeaseLost: "the cluster closed this agent's lease; minting resumes once it has a new one",
		LeaseExpired: "the lease ran out before it could be renewed; minting resumes after the next " +
			"renewal, so check that the cluster is reachable and that this machine's clock is right",
		ClockBehind: "the clock stepped back, and is " + h.Delay.String() +
			" behind; minting resumes when it has caught up",
		TickUsedUp:      "this tick's IDs are used up; retry when the clock has moved, or lease more workers",
		LayoutExhausted: "the clock is past the end of the layout's time field; check it, or make a new pool",
		ShutDown:        "the agent was shut down; connect a new one",
		NoWorker:        "this agent is for counters only, and holds no worker; start one with a lease",
	}[h.Cause]
}
