package flakelease;

import flakelease.MintException.Reason;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.AtomicReference;

/** An agent's running counts. No guarantee rests on them. */
final class Counts {
    /** The reasons that count as a halt. */
    private static final Set<Reason> HALTS = EnumSet.of(Reason.LEASE_LOST, Reason.LEASE_EXPIRED,
            Reason.CLOCK_BEHIND, Reason.TICK_USED_UP, Reason.LAYOUT_EXHAUSTED);

    private final AtomicLongArray counts = new AtomicLongArray(Metric.values().length);
    private final AtomicLongArray halts = new AtomicLongArray(Reason.values().length);
    /** The halt that is under way, or null. */
    private final AtomicReference<Reason> halted = new AtomicReference<>();

    void add(Metric metric) {
        counts.incrementAndGet(metric.ordinal());
    }

    /** Counts a halt once, however many calls meet it. Null ends it. */
    void observe(Reason halt) {
        if (halted.getAndSet(halt) != halt && halt != null) {
            halts.incrementAndGet(halt.ordinal());
        }
    }

    Stats snapshot(String pool, Status status) {
        Map<Metric, Long> byMetric = new EnumMap<>(Metric.class);
        for (Metric metric : Metric.values()) {
            byMetric.put(metric, counts.get(metric.ordinal()));
        }
        Map<Reason, Long> byReason = new EnumMap<>(Reason.class);
        HALTS.forEach(reason -> byReason.put(reason, halts.get(reason.ordinal())));
        return new Stats(pool, status, byMetric, byReason);
    }
}
