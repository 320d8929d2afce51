package lease

import (
	"cmp"
	"slices"

	"flakelease/internal/wire"
)

// record is the agent's last lease as the cluster acknowledged it, and gives the evidence.
//
// It outlives the lease. A cluster that has lost its history closes the lease or does not know the
// pool, and it learns of its loss from the evidence in the next acquisition.
type record struct {
	// lease has the highest ceiling acknowledged, which may be above the one that the agent uses.
	lease wire.Lease
	// stamp is from the last answer about this lease that had one.
	stamp        wire.Stamp
	claimsWindow bool
}

func granted(reply Reply) record {
	return record{lease: *reply.Lease, stamp: reply.Stamp, claimsWindow: true}
}

func (r *record) renewed(reply Reply) {
	r.lease.NotAfter = max(r.lease.NotAfter, reply.Lease.NotAfter)
	r.stamp = cmp.Or(reply.Stamp, r.stamp)
}

// dropClaim is for a window that may now be somebody else's. A restored cluster would adopt a
// claim to it.
func (r *record) dropClaim() {
	r.claimsWindow = false
}

func (r *record) evidence() *wire.Evidence {
	if r.stamp == "" {
		return nil
	}
	evidence := &wire.Evidence{Stamp: r.stamp, Epoch: r.lease.Epoch}
	if r.claimsWindow {
		evidence.Window = r.lease.Claim()
	}
	return evidence
}

// isAdoptedBy says whether reply carries this lease on under a new epoch, as a restored cluster
// does. It must cover every ID that the agent has minted, or may still mint.
func (r *record) isAdoptedBy(reply Reply) bool {
	ours, answer := &r.lease, reply.Lease
	return reply.Stamp != "" &&
		answer.Epoch > ours.Epoch &&
		slices.Equal(answer.Workers, ours.Workers) &&
		answer.Layout == ours.Layout &&
		answer.NotBefore == ours.NotBefore &&
		answer.NotAfter >= ours.NotAfter &&
		answer.TTLMs > 0 && answer.TTLMs <= ours.TTLMs
}
