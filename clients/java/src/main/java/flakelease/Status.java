package flakelease;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.Collectors;

/** An agent's state at one moment. */
public final class Status {
    /** A {@link Halt}. */
    final long haltCode;
    private final Failure lastFailure;
    private final Layout layout;
    private final OptionalLong epoch;
    private final int[] workers;
    private final long timeLeft;

    /** {@code lastFailure} and {@code window} may be null. */
    Status(long haltCode, Failure lastFailure, Window window, Clocks clocks) {
        this.haltCode = haltCode;
        this.lastFailure = lastFailure;
        layout = window == null ? null : window.space.layout;
        boolean isHeld = window != null && window.load() != Space.SEALED;
        epoch = isHeld ? OptionalLong.of(window.epoch) : OptionalLong.empty();
        workers = isHeld ? window.space.workers : new int[0];
        timeLeft = isHeld ? window.timeLeft(clocks.now()) : 0;
    }

    /** Whether the agent can mint. One for counters only is ready until it is closed. */
    public boolean isReady() {
        return haltCode == Halt.NONE;
    }

    /** Why {@link Agent#nextId()} fails, if it does. */
    public Optional<MintException.Reason> halt() {
        return Optional.ofNullable(Halt.reason(haltCode));
    }

    /** The lease's epoch; empty before the first lease, between two, and once closed. */
    public OptionalLong epoch() {
        return epoch;
    }

    /** The lease's workers, lowest first. */
    public List<Integer> workers() {
        return Arrays.stream(workers).boxed().collect(Collectors.toUnmodifiableList());
    }

    /** The pool's layout, from the first lease on. It never changes. */
    public Optional<Layout> layout() {
        return Optional.ofNullable(layout);
    }

    /** How long minting can go on with no further renewal. */
    public Duration timeLeft() {
        return Duration.ofNanos(timeLeft);
    }

    /** Why the last request to the cluster failed; empty if it succeeded. */
    public Optional<Failure> lastFailure() {
        return Optional.ofNullable(lastFailure);
    }

    @Override
    public String toString() {
        String lease = epoch.isEmpty() ? "" : ", epoch " + Long.toUnsignedString(epoch.getAsLong())
                + ", workers " + workers() + ", " + Times.format(timeLeft) + " left";
        return "Status[" + halt().map(MintException.Reason::code).orElse("ready") + lease
                + (lastFailure == null ? "" : ", last failure: " + lastFailure) + "]";
    }
}
