package flakelease;

/** What to ask for in a lease. The cluster chooses what is null. */
final class Terms {
    final String holder;
    final Integer workers;
    final Long ttlMs;

    Terms(String holder, Integer workers, Long ttlMs) {
        this.holder = holder;
        this.workers = workers;
        this.ttlMs = ttlMs;
    }
}
