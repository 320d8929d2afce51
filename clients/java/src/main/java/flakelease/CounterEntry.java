package flakelease;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/** One counter, as its callers and the agent's thread share it. */
final class CounterEntry {
    final String name;
    final Stock stock = new Stock();
    /** It is set anew after each reply, which wakes the callers that are waiting. */
    final Latest<Outlook> outlook = new Latest<>(Outlook.INITIAL);
    /** Whether news of it is on the way to the thread. */
    final AtomicBoolean isAnnounced = new AtomicBoolean();
    /** Where the registry has it in its list. */
    int place;

    private final AtomicLong awaitedValues = new AtomicLong();
    private final AtomicLong waitingCalls = new AtomicLong();
    private final AtomicLong shortCalls = new AtomicLong();

    CounterEntry(String name) {
        this.name = name;
    }

    Demand demand() {
        return new Demand(awaitedValues.get(), waitingCalls.get() == 1, shortCalls.get());
    }

    /** Counts a call that has found too few values, and gives its number. */
    long countShortCall() {
        return shortCalls.incrementAndGet();
    }

    void addDemand(int values) {
        waitingCalls.incrementAndGet();
        awaitedValues.addAndGet(values);
    }

    void withdrawDemand(int values) {
        awaitedValues.addAndGet(-values);
        waitingCalls.decrementAndGet();
    }
}
