package flakelease;

import static flakelease.Times.MILLISECOND;
import static flakelease.Times.SECOND;

/**
 * When the keeper's next request is due, in monotonic nanoseconds. Pure. No guarantee rests on it,
 * since a request is safe at any time.
 */
final class Schedule {
    /** A cluster hears each agent's evidence at least this often, whatever the TTL. */
    private static final long MAX_RENEWAL_INTERVAL = 20 * SECOND;
    private static final long FIRST_BACKOFF = 10 * MILLISECOND;
    private static final long MAX_REPLY_WAIT = 2 * SECOND;
    /** After this many unanswered requests, assume an overloaded cluster and not hung nodes. */
    private static final int HUNG_NODES = 4;
    private static final int MAX_DOUBLINGS = 8;
    private static final int MAX_COUNT = 255;

    private final long seed;
    private long due;
    private long lastSent;
    /** Requests since the last success. */
    private int attempts;
    /** Requests since the last answer. */
    private int unanswered;
    /** How long the newest request that succeeded took, and when it was made. */
    private long roundTrip;
    private long measured;

    Schedule(long seed) {
        this.seed = seed;
    }

    long due() {
        return due;
    }

    int attempts() {
        return attempts;
    }

    /** Whether the latest request is under way. */
    boolean isAwaiting() {
        return unanswered > 0;
    }

    /** Whether the request made at {@code sent} is the latest, and is still under way. */
    boolean awaits(long sent) {
        return isAwaiting() && sent == lastSent;
    }

    /** Whether the last request succeeded, and was made a while ago. */
    boolean isIdle(long now, long ttl) {
        return attempts == 0 && Times.since(now, lastSent) >= replyWait(ttl);
    }

    /** Begins a new kind of request. */
    void restart(long at) {
        due = at;
        attempts = 0;
        unanswered = 0;
    }

    void sent(long now, long ttl) {
        lastSent = now;
        attempts = Math.min(attempts + 1, MAX_COUNT);
        unanswered = Math.min(unanswered + 1, MAX_COUNT);
        due = Times.add(now, replyWait(ttl) + backoff(now, ttl));
    }

    void failed(long now, long ttl, long retryAfterMs) {
        // A release can free a worker sooner than the cluster foresees, so a long retry time does
        // not stop the agent from asking.
        long pause = backoff(now, ttl);
        if (retryAfterMs != Times.NONE) {
            pause = Math.min(pause, Math.max(Times.nanos(retryAfterMs), FIRST_BACKOFF));
        }
        due = Times.add(now, pause);
        unanswered = 0;
    }

    /** The request made at {@code sent} has earned one {@code ttl}, counted from {@code from}. */
    void succeeded(long now, long sent, long from, long ttl) {
        // A retry that was overtaken must not start a second series of renewals beside the first.
        boolean overtaken = sent < Times.add(measured, roundTrip);
        if (sent >= measured) {
            roundTrip = Times.since(now, sent);
            measured = sent;
        }
        long renewAt = Times.add(from, jitter(Math.min(MAX_RENEWAL_INTERVAL, ttl / 3), 5, from));
        if (attempts == 0) {
            // A late answer must not undo what a newer one has earned.
            due = Math.max(due, renewAt);
        } else if (sent == lastSent || renewAt > now && !overtaken || !isAwaiting()) {
            restart(renewAt);
        }
        // Otherwise the next renewal is under way. Following each late answer with another request
        // would keep a slow cluster slow.
    }

    /**
     * How long to wait for an answer before asking again. At first it is short, so that several
     * nodes that hang fit in the two thirds of the TTL that are left.
     */
    long replyWait(long ttl) {
        long first = Times.clamp(ttl / 10, 50 * MILLISECOND, SECOND);
        long doubled = first << Times.clamp(unanswered - HUNG_NODES, 0, MAX_DOUBLINGS);
        return Math.min(Math.max(doubled, Times.add(roundTrip, roundTrip)), MAX_REPLY_WAIT);
    }

    private long backoff(long now, long ttl) {
        long cap = Times.clamp(ttl / 10, 200 * MILLISECOND, SECOND);
        long doubled = FIRST_BACKOFF << Times.clamp(attempts - 1, 0, MAX_DOUBLINGS);
        return jitter(Math.min(doubled, cap), 2, now);
    }

    /** {@code span}, less up to one part in {@code parts}, so that a fleet does not ask in step. */
    private long jitter(long span, int parts, long salt) {
        return span - span / parts / 1024 * (Space.scatter(seed ^ salt) & 1023);
    }
}
