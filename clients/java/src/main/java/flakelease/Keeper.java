package flakelease;

import static flakelease.Times.SECOND;

import flakelease.Tokens.Drawn;
import java.util.function.Supplier;

/**
 * Decides when to acquire, renew and release. Pure: time and replies go in, and requests and
 * effects come out.
 *
 * <p>The keeper never waits for a reply. A request that stays unanswered for a while is followed by
 * another, and whichever answer comes first counts. So replies may be lost, late, repeated or out
 * of order, and each is applied only to the token and the epoch that it is about.
 *
 * <p>Copies of an agent, as from a VM snapshot, can share a request that was under way, and the
 * cluster answers them all. So a reply is used only up to one TTL past the time at which its token
 * was drawn. To go further an agent needs a new token, which only one copy can get accepted.
 */
final class Keeper {
    /** How long a release is tried for. It covers a change of leader. */
    static final long RELEASE_LIMIT = 3 * SECOND;

    /** Paces the retries until the cluster has named a TTL. */
    private static final long ASSUMED_TTL_MS = 3000;
    /** Each unusable lease costs the cluster two writes, and is unlikely to be the last. */
    private static final long UNUSABLE_PAUSE = 5 * SECOND;
    /** A window that is cut short by this much, or by a tenth of the TTL, is renewed at once. */
    private static final long REAL_CUT = SECOND;

    private enum Phase {
        ACQUIRING,
        HOLDING,
        /** Stopped with an acquisition under way, whose lease must be handed back if it comes. */
        ABANDONING,
        RELEASING,
        STOPPED
    }

    private final Terms terms;
    private final Schedule schedule;
    private Phase phase = Phase.ACQUIRING;
    private boolean stopping;
    /** The first lease's. IDs of another layout could collide with those already minted. */
    private Layout layout;
    private long ttlMs;
    private LeaseRecord record;
    /**
     * The acquisition's token, which its first attempt draws. A retry may be answered with that
     * attempt's lease, so the deadline counts from then.
     */
    private Drawn drawn;
    /** The tokens and the epoch of the lease that is held, or is being released. */
    private Tokens tokens;
    private long epoch;
    /** While holding, the ceiling that the generator has. */
    private long ceiling;
    /** While releasing, the time in the last ID, or {@link Times#NONE}. */
    private long lastUsed;
    /** When to give up abandoning or releasing. */
    private long until;

    /** {@code seed} spreads the timing of requests. */
    Keeper(Terms terms, long seed) {
        this.terms = terms;
        schedule = new Schedule(seed);
        ttlMs = terms.ttlMs == null ? ASSUMED_TTL_MS : terms.ttlMs;
    }

    /** When a request is next due; {@link Times#NONE} once stopped. */
    long wakeAt() {
        switch (phase) {
            case ABANDONING:
                return until;
            case RELEASING:
                return Math.min(until, schedule.due());
            case STOPPED:
                return Times.NONE;
            default:
                return schedule.due();
        }
    }

    boolean isStopped() {
        return phase == Phase.STOPPED;
    }

    /** In nanoseconds. */
    long ttl() {
        return Times.nanos(ttlMs);
    }

    /** How many requests were made since the last success. */
    int attempts() {
        return schedule.attempts();
    }

    /** Whether to call {@link #send}. */
    boolean isDue(Now now) {
        // A wall clock that steps forward reaches the ceiling before the timer expects it to.
        boolean ceilingIsNear = phase == Phase.HOLDING && wallSpan(ceiling, now.wall) < ttl() / 3
                && schedule.isIdle(now.mono, ttl());
        return ceilingIsNear || !isStopped() && now.mono >= wakeAt();
    }

    /**
     * The next request, or null. Making one early is harmless. If it needs a new token and
     * {@code source} gives null, there is no request, and the keeper tries again after a pause.
     */
    Request send(Now now, Supplier<String> source) {
        Request request = null;
        if (phase == Phase.ACQUIRING) {
            drawn = drawn == null ? Drawn.from(source, now) : drawn;
            if (drawn == null) {
                return retryLater(now);
            }
            request = Request.acquire(now, drawn.token, terms, evidence());
        } else if (phase == Phase.HOLDING) {
            // A renewal with no new token would succeed for every copy of this agent.
            if (!tokens.prepare(now, source)) {
                return retryLater(now);
            }
            request = Request.renew(now, epoch, tokens, evidence());
        } else if (phase != Phase.STOPPED && now.mono >= until) {
            startOver(Times.add(now.mono, UNUSABLE_PAUSE));
        } else if (phase == Phase.RELEASING) {
            request = Request.release(now, epoch, tokens, lastUsed);
        }
        if (request != null) {
            schedule.sent(now.mono, ttl());
        }
        return request;
    }

    Effect onReply(Now now, Request request, Reply reply) {
        if (!isCurrent(request, reply)) {
            return Effect.NONE;
        }
        if (phase == Phase.ACQUIRING && reply.lease != null) {
            return onGrant(now, request, reply.lease, reply.stamp);
        } else if (phase == Phase.HOLDING && reply.lease != null) {
            return onRenewal(now, request, reply.lease, reply.stamp);
        } else if (phase == Phase.ABANDONING && reply.lease != null) {
            tokens = new Tokens(drawn, false);
            epoch = reply.lease.epoch;
            release(now, Times.NONE);
        } else if (phase == Phase.ABANDONING) {
            phase = Phase.STOPPED;
        } else if (phase == Phase.RELEASING && reply.isReleased()) {
            startOver(Times.add(now.mono, UNUSABLE_PAUSE));
        } else if (reply.failure != null) {
            return onFailure(now, request, reply.failure);
        }
        return Effect.NONE;
    }

    /** Hands back the lease. The generator is sealed, and {@code found} is its last ID's time. */
    void stop(Now now, long found) {
        stopping = true;
        if (phase == Phase.HOLDING) {
            release(now, found);
        } else if (phase == Phase.ACQUIRING && drawn != null && schedule.isAwaiting()) {
            phase = Phase.ABANDONING;
            until = Times.add(now.mono, schedule.replyWait(ttl()));
        } else if (phase == Phase.ACQUIRING) {
            phase = Phase.STOPPED;
        }
    }

    /** Whether {@code reply} is about the present acquisition or lease. */
    private boolean isCurrent(Request request, Reply reply) {
        if (request.kind == Request.Kind.ACQUIRE) {
            return (phase == Phase.ACQUIRING || phase == Phase.ABANDONING)
                    && drawn != null && request.token.equals(drawn.token);
        }
        Phase expected = request.kind == Request.Kind.RENEW ? Phase.HOLDING : Phase.RELEASING;
        if (phase != expected || request.epoch != epoch || !tokens.matches(request)) {
            return false;
        }
        Lease answer = reply.lease;
        return answer == null
                || answer.epoch == epoch && answer.layout.equals(record.lease().layout)
                || record.isAdoptedBy(answer, reply.stamp);
    }

    private Effect onGrant(Now now, Request request, Lease lease, String stamp) {
        record = new LeaseRecord(lease, stamp);
        tokens = new Tokens(drawn, rotates(stamp));
        epoch = lease.epoch;
        String fault = faultOf(lease);
        if (fault != null) {
            release(now, Times.NONE);
            return Effect.reject(fault);
        }
        layout = lease.layout;
        ttlMs = lease.ttlMs;
        ceiling = usableCeiling(now, drawn.at, lease);
        phase = Phase.HOLDING;
        schedule.succeeded(now.mono, request.sent, drawn.at.mono, ttl());
        if (isCutShort(now, lease)) {
            schedule.restart(now.mono);
        }
        return Effect.of(Effect.Kind.INSTALL, lease.upTo(ceiling), Times.add(drawn.at.mono, ttl()));
    }

    private Effect onRenewal(Now now, Request request, Lease lease, String stamp) {
        boolean adopted = record.isAdoptedBy(lease, stamp);
        if (adopted) {
            record = new LeaseRecord(lease, stamp);
            ttlMs = lease.ttlMs;
            epoch = lease.epoch;
        } else {
            record.renewed(lease, stamp);
        }
        // With no rotation there is never a newer token, so the reply cannot be held to its age.
        boolean ages = request.offersToken() || rotates(stamp);
        long usable = ages ? usableCeiling(now, tokens.drawnAt(), lease) : lease.notAfter;
        ceiling = Math.max(ceiling, usable);
        tokens.renewed(request.offersToken(), rotates(stamp));

        schedule.succeeded(now.mono, request.sent, request.sent, ttl());
        if (tokens.isRotating()) {
            // The pair is still to be confirmed. The pause is for a node that refuses it again.
            schedule.restart(Times.add(now.mono, schedule.replyWait(ttl())));
        } else if (isCutShort(now, lease)) {
            schedule.restart(now.mono);
        }
        Effect.Kind kind = adopted ? Effect.Kind.ADOPT : Effect.Kind.EXTEND;
        return Effect.of(kind, lease.upTo(ceiling), Times.add(request.sent, ttl()));
    }

    private Effect onFailure(Now now, Request request, Failure failure) {
        boolean awaited = schedule.awaits(request.sent);
        // Deleting a pool ends its leases.
        boolean isClosed = failure.is("lease_closed", "unknown_pool");
        if (phase == Phase.HOLDING) {
            boolean lapsed = now.wall >= ceiling;
            boolean isAnothers = tokens.refused(request.offersToken(), failure, lapsed);
            if (isAnothers) {
                dropClaim();
            }
            // There is no release: a copy of this agent may be minting under the lease.
            if (isAnothers || isClosed) {
                startOver(now.mono);
                return Effect.LOSE;
            }
        } else if (phase == Phase.RELEASING) {
            if (tokens.refused(request.offersToken(), failure, false) || isClosed) {
                startOver(Times.add(now.mono, UNUSABLE_PAUSE));
                return Effect.NONE;
            }
        } else if (awaited && failure.is("lease_closed")) {
            // The token's lease was closed, or a copy of this agent has rotated the token away.
            drawn = null;
        }
        if (awaited) {
            schedule.failed(now.mono, ttl(), failure.retryAfterMs);
        }
        return Effect.NONE;
    }

    /** Whether to rotate the token after an answer with this stamp. */
    private static boolean rotates(String stamp) {
        return stamp != null;
    }

    /** How much of {@code lease} may be used, in a reply to a token drawn at {@code drawnAt}. */
    private long usableCeiling(Now now, Now drawnAt, Lease lease) {
        long limit = Times.add(drawnAt.wall, ttlMs);
        if (limit >= lease.notAfter) {
            return lease.notAfter;
        }
        // With so little, the agent would start to mint only to halt before the next renewal.
        return wallSpan(limit, now.wall) < ttl() / 10 ? lease.notBefore : limit;
    }

    /** Whether a renewal now would give the agent much more of {@code lease} than it has. */
    private boolean isCutShort(Now now, Lease lease) {
        long gain = wallSpan(Math.min(lease.notAfter, Times.add(now.wall, ttlMs)), ceiling);
        return gain >= Math.min(REAL_CUT, ttl() / 10);
    }

    /** Why {@code lease} cannot be used; null if it can. */
    private String faultOf(Lease lease) {
        if (layout != null && !layout.equals(lease.layout)) {
            return "the pool's layout changed from " + layout + " to " + lease.layout + ", and the "
                    + "IDs of the two could collide; restart this service if the change is meant";
        } else if (!Space.fits(lease.layout, lease.workers)) {
            return "its workers are missing, out of order or outside its layout";
        } else if (lease.ttlMs == 0 || lease.notAfter < lease.notBefore) {
            return "its TTL is zero, or its window ends before it starts";
        }
        return null;
    }

    /** Moves on from a lease: to a new acquisition at {@code due}, or to the end. */
    private void startOver(long due) {
        phase = stopping ? Phase.STOPPED : Phase.ACQUIRING;
        drawn = null;
        schedule.restart(due);
    }

    /** Counts an attempt that had no token to send as one that failed. */
    private Request retryLater(Now now) {
        schedule.sent(now.mono, ttl());
        schedule.failed(now.mono, ttl(), Times.NONE);
        return null;
    }

    private void release(Now now, long found) {
        dropClaim();
        tokens.offer();
        phase = Phase.RELEASING;
        lastUsed = found;
        until = Times.add(now.mono, RELEASE_LIMIT);
        schedule.restart(now.mono);
    }

    private void dropClaim() {
        if (record != null) {
            record.dropClaim();
        }
    }

    private String evidence() {
        return record == null ? null : record.evidence();
    }

    /** In nanoseconds. */
    private static long wallSpan(long wall, long earlier) {
        return Times.nanos(Times.since(wall, earlier));
    }
}
