package flakelease;

import java.io.Serializable;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;

/** Why one request to the cluster did not succeed. */
public final class Failure implements Serializable {
    private static final long serialVersionUID = 1;

    private static final Set<String> PERMANENT = Set.of("invalid_request", "unauthorized",
            "forbidden", "unknown_pool", "layout_exhausted", "too_large");
    /** The codes that judge a request. The others, and those of later releases, only defer it. */
    private static final Set<String> VERDICTS = Set.of("invalid_request", "unauthorized",
            "forbidden", "wrong_token", "not_found", "unknown_pool", "unknown_counter",
            "method_not_allowed", "conflict", "clock_skew", "pool_exhausted", "layout_exhausted",
            "counter_exhausted", "lease_closed", "too_large", "rate_exceeded");

    /** The kind of a failure. Later releases may add kinds. */
    public enum Kind {
        /** A coordinator answered with an error. */
        REFUSED,
        /** No coordinator's answer came, so the request may or may not have taken effect. */
        UNREACHABLE,
        /** The cluster granted a lease that this agent cannot use, and the agent handed it back. */
        UNUSABLE_LEASE,
        /** The operating system gave no random bits for a lease token, so no request was made. */
        NO_RANDOMNESS
    }

    /** The retry time in milliseconds, or {@link Times#NONE}. */
    final long retryAfterMs;
    /** The kind of failure. */
    private final Kind kind;
    /** The cluster's error code, or null. */
    private final String code;
    /** The cause and the next step. */
    private final String message;

    private Failure(Kind kind, String code, String message, long retryAfterMs) {
        this.kind = kind;
        this.code = code;
        this.message = message;
        this.retryAfterMs = retryAfterMs;
    }

    static Failure refused(String code, String message, long retryAfterMs) {
        return new Failure(Kind.REFUSED, code, message, retryAfterMs);
    }

    static Failure unreachable(String message) {
        return new Failure(Kind.UNREACHABLE, null, message, Times.NONE);
    }

    static Failure unusableLease(String reason) {
        String message = "the lease that was granted cannot be used: " + reason;
        return new Failure(Kind.UNUSABLE_LEASE, null, message, Times.NONE);
    }

    static Failure noRandomness(Throwable cause) {
        String message = "the system gave no random bits for a lease token (" + cause + ")";
        return new Failure(Kind.NO_RANDOMNESS, null, message, Times.NONE);
    }

    /** The kind of failure. */
    public Kind kind() {
        return kind;
    }

    /** The cluster's error code, such as {@code pool_exhausted}, if it refused. */
    public Optional<String> code() {
        return Optional.ofNullable(code);
    }

    /** The cause and the next step, for people. */
    public String message() {
        return message;
    }

    /** When the same request may succeed, if the cluster has said so. */
    public Optional<Duration> retryAfter() {
        return Optional.of(retryAfterMs).filter(ms -> ms != Times.NONE).map(Duration::ofMillis);
    }

    /** Whether the cluster refused with one of these codes. */
    boolean is(String... codes) {
        for (String each : codes) {
            if (each.equals(code)) {
                return true;
            }
        }
        return false;
    }

    /** Whether the cluster refused, and did not only say that it cannot serve just now. */
    boolean isVerdict() {
        return code != null && VERDICTS.contains(code);
    }

    /** Whether asking again is useless until someone changes a setting. */
    boolean isPermanent() {
        return kind == Kind.UNUSABLE_LEASE || code != null && PERMANENT.contains(code);
    }

    @Override
    public boolean equals(Object other) {
        if (!(other instanceof Failure)) {
            return false;
        }
        Failure that = (Failure) other;
        return kind == that.kind && Objects.equals(code, that.code) && message.equals(that.message)
                && retryAfterMs == that.retryAfterMs;
    }

    @Override
    public int hashCode() {
        return Objects.hash(kind, code, message, retryAfterMs);
    }

    @Override
    public String toString() {
        return code == null ? message : message + " (" + code + ")";
    }
}
