package flakelease;

/** When a request about counters that got no answer is made again. Pure. */
final class Retry {
    /** How long to wait for an answer before asking again, and the longest pause. */
    static final long LONGEST_PAUSE = Times.SECOND;
    private static final int DOUBLINGS = 6;
    static final long FIRST_PAUSE = LONGEST_PAUSE >> DOUBLINGS;
    /** After this many tries, assume an overloaded cluster and not hung nodes. */
    private static final int HUNG_NODES = 4;

    private long due;
    /** The serial of the latest request. */
    private long latest;
    private long attempts;

    long due() {
        return due;
    }

    boolean isUnderWay() {
        return attempts > 0;
    }

    void sent(long now, long serial) {
        due = Times.add(now, attempts < HUNG_NODES ? LONGEST_PAUSE : 2 * LONGEST_PAUSE);
        latest = serial;
        attempts++;
    }

    void failed(long now, long serial) {
        if (serial == latest) {
            due = Times.add(now, FIRST_PAUSE << Times.clamp(attempts - 1, 0, DOUBLINGS));
        }
    }

    void answered(long nextDue) {
        due = nextDue;
        attempts = 0;
    }
}
