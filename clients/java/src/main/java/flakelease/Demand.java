package flakelease;

/** What a counter's callers want that its stock cannot give them. */
final class Demand {
    /** How many values they are waiting for. */
    final long values;
    /** Whether one call is waiting for them all, and so has no use for fewer. */
    final boolean isOneCall;
    /** How many calls have ever found too few. */
    final long calls;

    Demand(long values, boolean isOneCall, long calls) {
        this.values = values;
        this.isOneCall = isOneCall;
        this.calls = calls;
    }
}
