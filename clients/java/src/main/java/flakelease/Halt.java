package flakelease;

import flakelease.MintException.Reason;

/**
 * Why nothing was minted, as a negative number: a reason, and how long it lasts. Waiting out a
 * used-up tick is part of minting at full speed, and so must not allocate an exception.
 */
final class Halt {
    /** Nothing stands in the way. */
    static final long NONE = 0;

    private static final Reason[] REASONS = Reason.values();
    private static final int REASON_BITS = 4;
    private static final long MAX_MILLIS = Long.MAX_VALUE >>> REASON_BITS;

    private Halt() {
    }

    static long of(Reason reason) {
        return of(reason, 0);
    }

    static long of(Reason reason, long millis) {
        return Long.MIN_VALUE | Math.min(millis, MAX_MILLIS) << REASON_BITS | reason.ordinal();
    }

    /** Null for {@link #NONE}. */
    static Reason reason(long halt) {
        return halt < 0 ? REASONS[(int) halt & (1 << REASON_BITS) - 1] : null;
    }

    /** How far the clock is behind, or how soon the next tick starts. */
    static long millis(long halt) {
        return halt >>> REASON_BITS & MAX_MILLIS;
    }
}
