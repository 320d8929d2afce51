package flakelease;

import java.time.Duration;
import java.util.Locale;
import java.util.Optional;

/** A {@link Counter} gave no value. The message has the cause and the next step. */
public final class CounterException extends FlakeleaseException {
    private static final long serialVersionUID = 1;

    /** Why a counter gave no value. Later releases may add reasons. */
    public enum Reason {
        /** The agent holds no value, and has asked for more. Only {@code tryNext} gives this. */
        EMPTY(true),
        /** The cluster did not answer in time, or has no quorum. */
        UNAVAILABLE(true),
        /** The counter has reached its line, and gives values no faster than its rate. */
        RATE_EXCEEDED(true),
        /** The cluster has no counter of this name. */
        UNKNOWN_COUNTER(false),
        /** The counter has passed its maximum. */
        COUNTER_EXHAUSTED(false),
        /** The cluster refused for another reason, such as a bad token or too old a format. */
        REFUSED(false),
        /** The agent was closed. */
        SHUT_DOWN(false),
        /** The call had to wait, and its thread was interrupted. It still is. */
        INTERRUPTED(true);

        private final boolean temporary;

        Reason(boolean temporary) {
            this.temporary = temporary;
        }

        /** The reason as one word, such as {@code rate_exceeded}, for logs and metrics. */
        public String code() {
            return name().toLowerCase(Locale.ROOT);
        }
    }

    /** Why there was no value. */
    private final Reason reason;
    /** What the last request met, or null. */
    private final Failure failure;
    /** When to try again, or null. */
    private final Duration retryAfter;

    CounterException(Reason reason, String message) {
        this(reason, message, null, null);
    }

    CounterException(Reason reason, String message, Failure failure, Duration retryAfter) {
        super(message, null);
        this.reason = reason;
        this.failure = failure;
        this.retryAfter = retryAfter;
    }

    /** Why there was no value. */
    public Reason reason() {
        return reason;
    }

    /** What the last request to the cluster met, if that is the cause. */
    public Optional<Failure> failure() {
        return Optional.ofNullable(failure);
    }

    /** When to try again, for {@code RATE_EXCEEDED}. */
    public Optional<Duration> retryAfter() {
        return Optional.ofNullable(retryAfter);
    }

    @Override
    public boolean isTemporary() {
        return reason.temporary;
    }
}
