package flakelease;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/**
 * One counter's values in hand. Any thread may take or drop them, and only one at a time may add.
 *
 * <p>A value cannot repeat or fall, since the cursor only rises. A caller moves it up by
 * compare-and-swap, within a granted segment, and so is alone in having the values that it passed.
 */
final class Stock {
    /** No value. */
    static final long NONE = -1;

    private static final Range[] EMPTY = {};

    /** Both ends are included, since the last value may be {@link Long#MAX_VALUE}. */
    static final class Range {
        final long first;
        final long last;

        Range(long first, long last) {
            this.first = first;
            this.last = last;
        }

        long count() {
            return last - first + 1;
        }
    }

    /** The highest value that was taken or dropped. */
    private final AtomicLong cursor = new AtomicLong(NONE);
    /** In rising order. The first few may be used up. */
    private volatile Range[] segments = EMPTY;

    /** The next value, or {@link #NONE}. */
    long takeOne() {
        while (true) {
            long seen = cursor.get();
            Range segment = after(seen);
            if (segment == null) {
                return NONE;
            }
            long value = Math.max(seen + 1, segment.first);
            if (cursor.compareAndSet(seen, value)) {
                return value;
            }
        }
    }

    /** Up to {@code most} consecutive values, which is at least 1; null if there are none. */
    Range take(long most) {
        while (true) {
            long seen = cursor.get();
            Range segment = after(seen);
            if (segment == null) {
                return null;
            }
            long first = Math.max(seen + 1, segment.first);
            long last = first + Math.min(most - 1, segment.last - first);
            if (cursor.compareAndSet(seen, last)) {
                return new Range(first, last);
            }
        }
    }

    /** How many values are left. */
    long held() {
        long seen = cursor.get();
        long held = 0;
        for (Range segment : segments) {
            held += Times.since(segment.last, Math.max(segment.first - 1, seen));
        }
        return held;
    }

    /** Adds a segment that lies above all earlier ones. */
    void add(long first, long count) {
        List<Range> kept = new ArrayList<>();
        long start = first;
        for (Range earlier : segments) {
            if (earlier.last >= first) {
                throw new IllegalStateException("segments must rise");
            } else if (earlier.last == first - 1) {
                start = earlier.first;
            } else if (earlier.last > cursor.get()) {
                kept.add(earlier);
            }
        }
        kept.add(new Range(start, first + count - 1));
        segments = kept.toArray(EMPTY);
    }

    /** Gives up every value that is left. */
    void clear() {
        Range[] held = segments;
        if (held.length > 0) {
            cursor.accumulateAndGet(held[held.length - 1].last, Math::max);
        }
    }

    /** Gives up every value, those that are added later too. It allocates nothing. */
    void seal() {
        cursor.set(Long.MAX_VALUE);
    }

    private Range after(long seen) {
        for (Range segment : segments) {
            if (seen < segment.last) {
                return segment;
            }
        }
        return null;
    }
}
