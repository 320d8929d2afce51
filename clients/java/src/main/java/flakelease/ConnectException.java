package flakelease;

import java.util.Optional;

/** An agent did not start. The message has the cause and the next step. */
public final class ConnectException extends FlakeleaseException {
    private static final long serialVersionUID = 1;

    /** Why an agent did not start. Later releases may add reasons. */
    public enum Reason {
        /** A setting is wrong, a file cannot be used, or the agent's thread failed. */
        SETUP,
        /** The cluster said no, for a reason that waiting does not mend. */
        REJECTED,
        /** No usable lease came within the connect timeout; for counters only, no answer did. */
        TIMED_OUT,
        /** The thread was interrupted while it waited. It still is. */
        INTERRUPTED
    }

    /** Why the agent did not start. */
    private final Reason reason;
    /** What the last request met, or null. */
    private final Failure failure;

    ConnectException(Reason reason, String message, Failure failure, Throwable cause) {
        super(message, cause);
        this.reason = reason;
        this.failure = failure;
    }

    static ConnectException setup(String message) {
        return setup(message, null);
    }

    static ConnectException setup(String message, Throwable cause) {
        return new ConnectException(Reason.SETUP, message, null, cause);
    }

    /** Why the agent did not start. */
    public Reason reason() {
        return reason;
    }

    /** What the last request met, for {@code REJECTED} and {@code TIMED_OUT}. */
    public Optional<Failure> failure() {
        return Optional.ofNullable(failure);
    }

    @Override
    public boolean isTemporary() {
        return reason == Reason.TIMED_OUT || reason == Reason.INTERRUPTED;
    }
}
