package flakelease;

import flakelease.MintException.Reason;

/** What an agent's callers and its thread have in common. It logs and publishes changes. */
final class Shared {
    final Minter minter;
    final String pool;
    final Counts counts = new Counts();
    final Registry registry = new Registry();
    final Latest<Status> published;
    /** Null if the last request succeeded. */
    volatile Failure lastFailure;

    Shared(Minter minter, String pool) {
        this.minter = minter;
        this.pool = pool;
        published = new Latest<>(status());
    }

    /** Worked out from the clock at each call, so a starved thread cannot leave it stale. */
    Status status() {
        long halt = minter.halt();
        halt = Halt.reason(halt) == Reason.NO_WORKER ? Halt.NONE : halt;
        return new Status(halt, lastFailure, minter.generator.current, minter.clocks);
    }

    /** Counts a call that failed with {@code halt}. */
    void countFailedMint(long halt) {
        counts.add(Metric.FAILED_MINTS);
        if (!awaitsFirstRenewal(halt)) {
            counts.observe(Halt.reason(halt));
        }
    }

    /**
     * Tells the watchers and the log if the agent has halted, resumed or changed leases. Only one
     * thread at a time may call it.
     */
    Status publish() {
        Status status = status();
        if (awaitsFirstRenewal(status.haltCode)) {
            return status;
        }
        Status before = published.get();
        Reason was = Halt.reason(before.haltCode);
        Reason halt = Halt.reason(status.haltCode);
        counts.observe(halt);
        if (was == halt && before.epoch().equals(status.epoch())) {
            return status;
        }
        published.set(status);
        if (halt != null && halt != Reason.SHUT_DOWN) {
            Log.warn(about("minting halted (" + halt.code() + "): "
                    + MintException.describe(status.haltCode)));
        } else if (halt == null && was != null && was != Reason.NO_LEASE) {
            Log.info(about("minting resumed"));
        }
        return status;
    }

    /** Ends minting and every counter, for good. Any thread may, and it allocates nothing. */
    void seal() {
        minter.generator.finish();
        registry.seal();
    }

    /** A line for the log that says which agent it is about. */
    String about(String message) {
        return "pool " + pool + ": " + message;
    }

    /** A grant that came late needs a renewal before its first use. That is not a new halt. */
    private boolean awaitsFirstRenewal(long halt) {
        Reason before = Halt.reason(published.get().haltCode);
        return Halt.reason(halt) == Reason.LEASE_EXPIRED
                && (before == Reason.NO_LEASE || before == Reason.LEASE_LOST);
    }
}
