package flakelease;

import java.time.Duration;
import java.time.Instant;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;

/** A clock for tests, which moves only when it is told to. Any thread may use it. */
public final class ManualClock implements Clock {
    private final AtomicReference<Instant> wall = new AtomicReference<>();
    private final AtomicLong nanos = new AtomicLong();

    /** A clock that shows {@code start}. */
    public ManualClock(Instant start) {
        set(start);
    }

    /**
     * Lets {@code span} pass.
     *
     * @throws IllegalArgumentException if it is negative; use {@link #set} to step back
     */
    public void advance(Duration span) {
        if (span.isNegative()) {
            throw new IllegalArgumentException("time cannot pass by " + span + ": use set");
        }
        nanos.accumulateAndGet(Times.nanos(span), Times::add);
        wall.updateAndGet(time -> time.plus(span));
    }

    /** Steps the time of day to {@code time}, either way, with no time passing. */
    public void set(Instant time) {
        wall.set(Objects.requireNonNull(time, "time"));
    }

    /** The time of day. */
    public Instant instant() {
        return wall.get();
    }

    @Override
    public long currentTimeMillis() {
        return instant().toEpochMilli();
    }

    @Override
    public long nanoTime() {
        return nanos.get();
    }
}
