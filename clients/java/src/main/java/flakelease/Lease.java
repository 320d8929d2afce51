package flakelease;

import java.util.StringJoiner;

/** The right to mint on some workers, with times inside a half-open window. It never changes. */
final class Lease {
    /** The fencing number, which also names the lease. It is unsigned. */
    final long epoch;
    final int[] workers;
    final String holder;
    /** The window's floor: the first instant that an ID may carry. */
    final long notBefore;
    /** The window's ceiling: the first instant that no ID may carry. */
    final long notAfter;
    final long ttlMs;
    final Layout layout;

    Lease(long epoch, int[] workers, String holder, long notBefore, long notAfter, long ttlMs,
            Layout layout) {
        this.epoch = epoch;
        this.workers = workers;
        this.holder = holder;
        this.notBefore = notBefore;
        this.notAfter = notAfter;
        this.ttlMs = ttlMs;
        this.layout = layout;
    }

    static Lease read(Fields body) {
        // The agent knows its pool. The field only shows that the answer is a coordinator's.
        body.string("pool");
        return new Lease(body.unsigned("epoch"), body.ints("workers"), body.string("holder"),
                body.saturated("not_before_ms"), body.saturated("not_after_ms"),
                body.saturated("ttl_ms"), readLayout(body.object("layout")));
    }

    static Layout readLayout(Fields layout) {
        return Layout.of(layout.string("fields"), layout.saturated("tick_ms"),
                layout.saturated("origin_ms"));
    }

    /** The same lease with another ceiling. */
    Lease upTo(long ceiling) {
        return new Lease(epoch, workers, holder, notBefore, ceiling, ttlMs, layout);
    }

    /** The workers as numbers and inclusive ranges, such as {@code 0-299,512}. */
    String workerRanges() {
        StringJoiner ranges = new StringJoiner(",");
        int start = 0;
        for (int i = 0; i < workers.length; i++) {
            if (i + 1 == workers.length || workers[i + 1] != workers[i] + 1) {
                ranges.add(start == i ? "" + workers[i] : workers[start] + "-" + workers[i]);
                start = i + 1;
            }
        }
        return ranges.toString();
    }
}
