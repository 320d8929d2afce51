package flakelease;

import java.util.Arrays;

/**
 * The agent's last lease as the cluster acknowledged it, and the evidence that it gives. Pure.
 *
 * <p>The record outlives the lease. A cluster that has lost its history closes the lease or does
 * not know the pool, and it learns of its loss from the evidence in the next acquisition.
 */
final class LeaseRecord {
    /** With the highest ceiling acknowledged, which may be above the one that the agent uses. */
    private Lease lease;
    /** The stamp of the last answer about this lease that had one. */
    private String stamp;
    private boolean claimsWindow = true;

    LeaseRecord(Lease lease, String stamp) {
        this.lease = lease;
        this.stamp = stamp;
    }

    Lease lease() {
        return lease;
    }

    void renewed(Lease answer, String newStamp) {
        lease = lease.upTo(Math.max(lease.notAfter, answer.notAfter));
        stamp = newStamp == null ? stamp : newStamp;
    }

    /** The window may now be somebody else's, and a restored cluster would adopt a claim to it. */
    void dropClaim() {
        claimsWindow = false;
    }

    /** The value of the evidence header, or null. */
    String evidence() {
        return Evidence.header(stamp, lease.epoch, claimsWindow ? lease : null);
    }

    /**
     * Whether {@code answer} carries this lease on under a new epoch, as a restored cluster does.
     * It must cover every ID that the agent has minted, or may still mint.
     */
    boolean isAdoptedBy(Lease answer, String newStamp) {
        return newStamp != null
                && Long.compareUnsigned(answer.epoch, lease.epoch) > 0
                && Arrays.equals(answer.workers, lease.workers)
                && answer.layout.equals(lease.layout)
                && answer.notBefore == lease.notBefore
                && answer.notAfter >= lease.notAfter
                && answer.ttlMs >= 1
                && answer.ttlMs <= lease.ttlMs;
    }
}
