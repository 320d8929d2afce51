package flakelease;

import flakelease.CounterException.Reason;
import java.util.HashMap;
import java.util.Map;

/**
 * Stands in for the cluster's counters in a unit test. Any name is a counter that starts at 1.
 * Nothing here blocks while it holds the monitor.
 */
final class FakeCounters implements Refill {
    /** One counter. It has the values above {@code passed}, up to {@code last}. */
    private static final class State {
        long passed;
        long last = Long.MAX_VALUE;
        boolean isDeleted;
    }

    private final Map<String, State> counters = new HashMap<>();
    private volatile boolean available = true;

    /** Like a real one, a counter that has given values never goes back. */
    synchronized void set(String name, long first, long last) {
        boolean isNew = !counters.containsKey(name);
        State counter = state(name);
        counter.passed = isNew ? first - 1 : Math.max(counter.passed, first - 1);
        counter.last = last;
        counter.isDeleted = false;
    }

    synchronized void delete(String name) {
        state(name).isDeleted = true;
    }

    void setAvailable(boolean isAvailable) {
        available = isAvailable;
    }

    @Override
    public void prepare(CounterEntry entry) {
        // Nothing is fetched ahead, so that a change shows in the next call.
    }

    @Override
    public void await(CounterEntry entry, int count, Wait wait) {
        topUp(entry, count);
    }

    @Override
    public void ask(CounterEntry entry) {
        topUp(entry, 1);
    }

    private synchronized void topUp(CounterEntry entry, int count) {
        String name = "counter " + Json.quote(entry.name);
        State counter = state(entry.name);
        long needed = count - entry.stock.held();
        if (!available) {
            throw new CounterException(Reason.UNAVAILABLE,
                    name + " has no values: the fake cluster is unreachable");
        } else if (counter.isDeleted) {
            throw new CounterException(Reason.UNKNOWN_COUNTER, "there is no " + name);
        } else if (needed > 0 && counter.last - needed < counter.passed) {
            throw new CounterException(Reason.COUNTER_EXHAUSTED, name + " is exhausted");
        } else if (needed > 0) {
            entry.stock.add(counter.passed + 1, needed);
            counter.passed += needed;
        }
    }

    private State state(String name) {
        return counters.computeIfAbsent(name, absent -> new State());
    }
}
