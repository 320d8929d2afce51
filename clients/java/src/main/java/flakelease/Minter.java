package flakelease;

import flakelease.MintException.Reason;
import java.util.concurrent.locks.LockSupport;

/** Gives the generator a clock, and waits out short delays. */
final class Minter {
    static final long DEFAULT_BACKWARD_STEP = 10 * Times.MILLISECOND;
    static final Reader<Void> ID = (window, first, nothing, from) -> window.space.idAt(first);

    /** A wait gives up when the clock has not moved for this long. */
    private static final long STALL_LIMIT = 100 * Times.MILLISECOND;
    /** The clock shows whole milliseconds, so the last one of a wait is slept in steps of this. */
    private static final long SHORTEST_SLEEP = Times.MILLISECOND / 10;
    /** A long wait is broken up, since the clock may step forward again, or the agent close. */
    private static final long LONGEST_SLEEP = 10 * Times.MILLISECOND;

    /** Makes a call's result of the run that it has minted. */
    interface Reader<T> {
        /** Gives a number that is not negative. */
        long read(Window window, long first, T out, int from);
    }

    final Generator generator;
    final Clocks clocks;
    /** False for an agent that is for counters only. */
    final boolean hasWorkers;
    private final long maxBackwardStep;

    Minter(Generator generator, Clocks clocks, long maxBackwardStep, boolean hasWorkers) {
        this.generator = generator;
        this.clocks = clocks;
        this.maxBackwardStep = maxBackwardStep;
        this.hasWorkers = hasWorkers;
    }

    /** One ID, or a {@link Halt}. It never waits. */
    long tryOne() {
        long id = clocks.isSystem() ? generator.mintAt(clocks.wall(), clocks) : Space.NONE;
        return id >= 0 ? id : tryMint(1, ID, null, 0);
    }

    /** Mints up to {@code want} IDs, and gives what {@code reader} does, or a {@link Halt}. */
    <T> long tryMint(int want, Reader<T> reader, T out, int from) {
        Window window = generator.current;
        if (window == null) {
            return withoutLease();
        }
        long first = generator.claim(window, want, clocks);
        return first < 0 ? first : reader.read(window, first, out, from);
    }

    /** Like {@link #tryMint}, but waits out a used-up tick or a small backward step. */
    <T> long mint(int want, Reader<T> reader, T out, int from) {
        // The cursor that is in the way, since when in real time, and how long to bear with it.
        long blocker = Space.SEALED;
        long blockedAt = 0;
        long patience = 0;
        while (true) {
            // Taken before the attempt, so that a thread that was merely slow tries once more.
            long waited = patience == 0 ? 0 : System.nanoTime() - blockedAt;
            long outcome = tryMint(want, reader, out, from);
            long delay = delay(outcome);
            if (delay == Times.NONE) {
                return outcome;
            }
            Window window = generator.current;
            long cursor = window.load();
            if (patience == 0 || cursor != blocker) {
                // If other threads are minting, the clock does move.
                long longest = Times.add(delay, Times.nanos(window.space.layout.tickMs));
                blocker = cursor;
                blockedAt = System.nanoTime();
                patience = Times.add(Times.add(longest, longest), STALL_LIMIT);
            } else if (waited > patience) {
                return outcome;
            }
            if (!sleep(delay - Times.MILLISECOND)) {
                return Halt.of(Reason.INTERRUPTED);
            }
        }
    }

    /** Like {@link #tryOne}, but waits out any temporary halt for {@code timeout} nanoseconds. */
    long oneWithin(long timeout) {
        long started = System.nanoTime();
        while (true) {
            long outcome = tryOne();
            long left = timeout - (System.nanoTime() - started);
            if (outcome >= 0 || left <= 0 || !Halt.reason(outcome).isTemporary()) {
                return outcome;
            }
            long delay = delay(outcome);
            if (!sleep(delay == Times.NONE ? left : Math.min(delay - Times.MILLISECOND, left))) {
                return Halt.of(Reason.INTERRUPTED);
            }
        }
    }

    /** How long {@code outcome} lasts if it is a delay to wait out; else {@link Times#NONE}. */
    long delay(long outcome) {
        Reason reason = Halt.reason(outcome);
        long span = Times.nanos(Halt.millis(outcome));
        boolean isDelay = reason == Reason.TICK_USED_UP
                || reason == Reason.CLOCK_BEHIND && span <= maxBackwardStep;
        return isDelay ? span : Times.NONE;
    }

    /** Why a call that waits would fail now; {@link Halt#NONE} if it would not. Mints nothing. */
    long halt() {
        Window window = generator.current;
        if (window == null) {
            return withoutLease();
        }
        long seen = window.load();
        // Before the clock is read, since this also runs after a clock has thrown.
        if (seen == Space.SEALED) {
            return generator.unlessFinished(Reason.LEASE_LOST);
        }
        long outcome = generator.plan(window, seen, clocks.wall(), clocks.mono());
        return outcome >= 0 || delay(outcome) != Times.NONE ? Halt.NONE : outcome;
    }

    private long withoutLease() {
        return generator.unlessFinished(hasWorkers ? Reason.NO_LEASE : Reason.NO_WORKER);
    }

    /** False if the thread is interrupted. */
    private static boolean sleep(long span) {
        LockSupport.parkNanos(Times.clamp(span, SHORTEST_SLEEP, LONGEST_SLEEP));
        return !Thread.currentThread().isInterrupted();
    }
}
