package flakelease;

/** The system's clocks, with offsets. Its monotonic readings wrap around within a second. */
final class SteppedClock implements Clock {
    volatile long wallOffsetMs;
    volatile boolean isBroken;
    /** The agent's thread runs this at each reading of the wall clock. */
    volatile Runnable onAgentThread = () -> { };
    private volatile long monoOffset = Long.MAX_VALUE - Times.SECOND - System.nanoTime();

    /** Moves the monotonic clock just far enough that the next renewal is due, whatever the TTL. */
    void skipToRenewal() {
        monoOffset += 20 * Times.SECOND;
    }

    @Override
    public long currentTimeMillis() {
        if (Thread.currentThread().getName().equals("flakelease")) {
            onAgentThread.run();
        }
        if (isBroken) {
            throw new IllegalStateException("the clock is broken");
        }
        return System.currentTimeMillis() + wallOffsetMs;
    }

    @Override
    public long nanoTime() {
        return System.nanoTime() + monoOffset;
    }
}
