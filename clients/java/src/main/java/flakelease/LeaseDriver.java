package flakelease;

import java.util.function.Consumer;

/** The lease's part of the agent's thread: it gives the keeper time, tokens and a network. */
final class LeaseDriver {
    private static final int ATTEMPTS_BEFORE_WARNING = 10;

    private final Leaseholder holder;
    private final LeaseClient client;
    private final SystemTokens tokens;
    private final AgentThread thread;
    private final Shared shared;
    private final Connecting connecting;
    /** It is told when the lease has gone to a copy of this agent. */
    private final Consumer<Now> onClone;
    private Failure noToken;
    /** When a warning of failed requests was last logged, if they have failed ever since. */
    private Long warnedAt;

    LeaseDriver(Leaseholder holder, LeaseClient client, SystemTokens tokens, AgentThread thread,
            Consumer<Now> onClone) {
        this.holder = holder;
        this.client = client;
        this.tokens = tokens;
        this.thread = thread;
        this.shared = thread.shared;
        this.connecting = thread.connecting;
        this.onClone = onClone;
    }

    /** Sends the request that is due, and gives how long there is until the next. */
    long step() {
        Now now = shared.minter.clocks.now();
        noToken = null;
        Request request = holder.poll(now, this::draw);
        if (request != null) {
            Http.Call call = client.call(request, shared.pool);
            thread.send(call, answer -> onReply(call, request, Reply.read(request, answer)));
        }
        if (noToken != null) {
            report(noToken);
        }
        finishConnect(shared.publish());
        return Times.since(holder.keeper.wakeAt(), now.mono);
    }

    void stop() {
        holder.stop(shared.minter.clocks.now());
    }

    boolean isStopped() {
        return holder.keeper.isStopped();
    }

    private String draw() {
        try {
            return tokens.draw();
        } catch (RuntimeException | InternalError e) {
            noToken = Failure.noRandomness(e);
            return null;
        }
    }

    private void onReply(Http.Call call, Request request, Reply reply) {
        Now now = shared.minter.clocks.now();
        Effect effect = holder.onReply(now, request, reply);
        if (effect == Effect.LOSE && reply.isWrongToken()) {
            onClone.accept(now);
        }
        if (reply.failure != null) {
            shared.counts.add(Metric.FAILED_REQUESTS);
            Log.debug(shared.about("a request failed: " + reply.failure));
            // An old node does not know the field. The keeper does without it, at the next node.
            boolean isOldNode = reply.failure.is("invalid_request") && request.offersToken();
            boolean wasOvertaken = effect == Effect.NONE && holder.keeper.attempts() == 0;
            if (isOldNode || wasOvertaken) {
                return;
            }
        }
        boolean prompt = Times.since(now.mono, request.sent) <= holder.keeper.ttl() / 3;
        client.note(call.endpoint, request, reply, prompt);
        count(effect);
        if (effect.kind == Effect.Kind.REJECT) {
            report(Failure.unusableLease(effect.reason));
        } else if (!reply.isReleased()) {
            // Handing back an unusable lease does not mend what was wrong with it.
            report(client.likeliestCause());
        }
    }

    private void count(Effect effect) {
        if (effect.kind == Effect.Kind.INSTALL) {
            shared.counts.add(Metric.ACQUISITIONS);
            logLease("acquired a lease", effect.lease);
        } else if (effect.kind == Effect.Kind.ADOPT) {
            shared.counts.add(Metric.RENEWALS);
            shared.counts.add(Metric.ADOPTIONS);
            logLease("a restored cluster adopted the lease", effect.lease);
        } else if (effect.kind == Effect.Kind.EXTEND) {
            shared.counts.add(Metric.RENEWALS);
        }
    }

    /** With this line, the logs can say who minted an ID after the cluster has forgotten. */
    private void logLease(String message, Lease lease) {
        Log.info(shared.about(message + ": workers " + lease.workerRanges() + ", epoch "
                + Long.toUnsignedString(lease.epoch)));
    }

    /** Puts {@code failure} in the status. A few, as in a change of leader, are not logged. */
    private void report(Failure failure) {
        shared.lastFailure = failure;
        if (failure == null) {
            warnedAt = null;
            return;
        }
        boolean isSerious =
                failure.isPermanent() || holder.keeper.attempts() >= ATTEMPTS_BEFORE_WARNING;
        boolean isDue = warnedAt == null || System.nanoTime() - warnedAt >= Log.BETWEEN_WARNINGS;
        if (isSerious && isDue && !connecting.isWaiting() && !connecting.hasFailed()) {
            Log.warn(shared.about("cannot get or renew a lease: " + failure));
            warnedAt = System.nanoTime();
        }
    }

    /** Ends the wait of {@code connect}, if there is an outcome. */
    private void finishConnect(Status status) {
        Failure failure = shared.lastFailure;
        if (status.isReady()) {
            connecting.succeed();
        } else if (failure != null && failure.isPermanent()) {
            connecting.reject(failure);
        } else if (connecting.isOverdue()) {
            if (failure == null && status.epoch().isPresent()) {
                failure = Failure.unusableLease(MintException.describe(status.haltCode));
            }
            connecting.timeOut("no lease", failure == null ? client.noAnswer() : failure);
        }
    }
}
