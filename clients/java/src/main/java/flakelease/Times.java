package flakelease;

import java.time.Duration;

/**
 * Arithmetic on times and spans. Wall times are Unix milliseconds, and monotonic times are
 * nanoseconds. None is negative, and all saturate, since clocks and networks may be wrong.
 */
final class Times {
    /** Stands for a time or a span that is absent. */
    static final long NONE = -1;
    static final long MILLISECOND = 1_000_000;
    static final long SECOND = 1000 * MILLISECOND;

    private Times() {
    }

    static long add(long time, long span) {
        long sum = time + span;
        return sum < 0 ? Long.MAX_VALUE : sum;
    }

    /** How long after {@code earlier} {@code time} is; zero if it is not after it. */
    static long since(long time, long earlier) {
        return Math.max(time - earlier, 0);
    }

    static long clamp(long span, long least, long most) {
        return Math.min(Math.max(span, least), most);
    }

    static long nanos(long millis) {
        return millis > Long.MAX_VALUE / MILLISECOND ? Long.MAX_VALUE : millis * MILLISECOND;
    }

    /** A negative span counts as zero, as it does in the JDK's timeouts. */
    static long nanos(Duration span) {
        if (span.isNegative()) {
            return 0;
        }
        return span.getSeconds() >= Long.MAX_VALUE / SECOND ? Long.MAX_VALUE : span.toNanos();
    }

    static String format(long nanos) {
        long millis = nanos / MILLISECOND;
        return millis > 0 && millis % 1000 == 0 ? millis / 1000 + "s" : millis + "ms";
    }
}
