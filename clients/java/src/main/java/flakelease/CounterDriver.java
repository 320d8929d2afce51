package flakelease;

import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;

/** The counters' part of the agent's thread: it gives their keeper time and a network. */
final class CounterDriver {
    /** An agent with more counters than this to fetch for lets the rest wait. */
    private static final int MAX_IN_FLIGHT = 256;
    /** After a look at every counter, the next waits for this many times as long as it took. */
    private static final int REST_FACTOR = 4;
    /** Well short of what the keeper would take for a suspend. */
    private static final long LONGEST_REST = 500 * Times.MILLISECOND;
    /** Failures that last less than this, as in a change of leader, are not logged. */
    private static final long WARN_AFTER = 5 * Times.SECOND;

    private final CounterKeeper keeper;
    private final CounterClient client;
    private final AgentThread thread;
    private final Shared shared;
    private final Clocks clocks;
    /** Times the rounds and the warnings, since an injected clock may stand still. */
    private final Clocks realTime = new Clocks(Clock.system());
    /** Whether the agent has no lease, so that its status is about these requests. */
    private final boolean isAlone;
    private final Map<String, CounterEntry> entries = new LinkedHashMap<>();
    private int inFlight;
    /** When every counter is next looked at. Callers do not say that a reserve is running low. */
    private long nextRound;
    /** When to warn, if requests go on failing until then. */
    private long warnAt = Times.NONE;

    CounterDriver(CounterKeeper keeper, CounterClient client, AgentThread thread) {
        this.keeper = keeper;
        this.client = client;
        this.thread = thread;
        shared = thread.shared;
        clocks = shared.minter.clocks;
        isAlone = !shared.minter.hasWorkers;
        if (isAlone) {
            keeper.makeContact();
        }
    }

    /** Looks at every counter if that is due, and gives how long there is until the next look. */
    long step() {
        if (realTime.mono() >= nextRound) {
            round();
        }
        return Times.since(nextRound, realTime.mono());
    }

    /** This counter is new, or a caller has found too few values. */
    void onWanted(CounterEntry entry) {
        entry.isAnnounced.set(false);
        keeper.open(clocks.now(), entry.name, entry.stock);
        entries.put(entry.name, entry);
        poll(entry);
    }

    private void round() {
        long started = realTime.mono();
        nextRound = started + AgentThread.LONGEST_SLEEP;
        send(keeper.pollContact(clocks.now()));
        for (Iterator<CounterEntry> all = entries.values().iterator(); all.hasNext();) {
            CounterEntry entry = all.next();
            if (keeper.supply(entry.name).isUseless() && shared.registry.forgetIfUnused(entry)) {
                keeper.forget(entry.name);
                all.remove();
            } else {
                poll(entry);
            }
        }
        // However many counters there are, replies and the lease get most of this thread's time.
        long ended = realTime.mono();
        long rest = Math.min(REST_FACTOR * (ended - started), LONGEST_REST);
        nextRound = Math.max(nextRound, ended + rest);
        if (isAlone && thread.connecting.isOverdue()) {
            Failure last = shared.lastFailure;
            thread.connecting.timeOut("no answer", last == null ? client.noAnswer() : last);
        }
    }

    private void poll(CounterEntry entry) {
        if (inFlight >= MAX_IN_FLIGHT || shared.registry.isClosed()) {
            return;
        }
        Now now = clocks.now();
        send(keeper.pollCounter(now, entry.name, entry::demand));
        Supply supply = keeper.supply(entry.name);
        if (entry.outlook.get() != supply.outlook()) {
            entry.outlook.set(supply.outlook());
        }
        // A retry can be due before the next round.
        if (supply.due() > now.mono && entry.demand().values > 0) {
            nextRound = Math.min(nextRound, Times.add(realTime.mono(), supply.due() - now.mono));
        }
    }

    private void send(CounterRequest request) {
        if (request != null) {
            inFlight++;
            Http.Call call = client.call(request);
            thread.send(call, answer -> onReply(call, request, CounterReply.read(request, answer)));
        }
    }

    private void onReply(Http.Call call, CounterRequest request, CounterReply reply) {
        inFlight--;
        Failure failure = reply.failure;
        client.note(call.endpoint, failure);
        if (shared.registry.isClosed()) {
            return;
        }
        if (keeper.onReply(clocks.now(), request, reply)) {
            shared.counts.add(Metric.SEGMENTS);
        }
        if (failure != null) {
            shared.counts.add(Metric.FAILED_REQUESTS);
            Log.debug("a request about counters failed: " + failure);
        }
        CounterEntry entry = entries.get(request.name);
        if (entry != null) {
            entry.outlook.set(keeper.supply(entry.name).outlook());
            poll(entry);
        }
        // The callers of one counter hear why it was refused, and it says nothing of the others.
        report(failure != null && failure.isVerdict() && !request.isContact() ? null : failure);
    }

    private void report(Failure failure) {
        if (isAlone) {
            shared.lastFailure = failure;
            if (failure == null) {
                thread.connecting.succeed();
            } else if (failure.isVerdict()) {
                thread.connecting.reject(failure);
            }
        }
        long now = realTime.mono();
        if (failure == null) {
            warnAt = Times.NONE;
        } else if (warnAt == Times.NONE) {
            warnAt = now + WARN_AFTER;
        } else if (now >= warnAt) {
            Log.warn("cannot reach the cluster for counters: " + failure);
            warnAt = now + Log.BETWEEN_WARNINGS;
        }
    }
}
