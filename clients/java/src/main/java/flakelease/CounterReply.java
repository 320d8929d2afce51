package flakelease;

import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** What became of a {@link CounterRequest}. */
final class CounterReply {
    private static final Pattern RATE = Pattern.compile("([1-9][0-9]{0,13})/(s|min|h|day)");
    private static final Map<String, Long> UNITS_IN_DAY =
            Map.of("s", 86_400L, "min", 1440L, "h", 24L, "day", 1L);
    private static final long MAX_PER_DAY = 1_000_000_000L * 86_400;
    /** Release 0.1.0 has no route for counters. This is what a later one says at format 1. */
    private static final Failure NO_COUNTERS = Failure.refused("conflict", "a counter needs format "
            + "2, and this node's release has only format 1: restart every member with a later "
            + "one, and run `flakelease cluster upgrade`", Times.NONE);

    /** The segment, as the answer has it. Both are unsigned, and neither is checked yet. */
    final long first;
    final long count;
    /** The counter's highest average rate, or 0 if the answer has none. */
    final long maxPerDay;
    /** Null if the answer has none. */
    final String stamp;
    /** Null, unless it was refused or its fate is unknown. */
    final Failure failure;

    private CounterReply(long first, long count, long maxPerDay, String stamp, Failure failure) {
        this.first = first;
        this.count = count;
        this.maxPerDay = maxPerDay;
        this.stamp = stamp;
        this.failure = failure;
    }

    static CounterReply read(CounterRequest request, Answer answer) {
        return answer.read(body -> {
            if (request.isContact()) {
                return new CounterReply(0, 0, 0, answer.stamp, null);
            }
            long rate = body.has("max_rate") ? perDay(body.string("max_rate")) : 0;
            return new CounterReply(
                    body.decimal("first"), body.unsigned("count"), rate, answer.stamp, null);
        }, cause -> new CounterReply(0, 0, 0, null, cause.is("not_found") ? NO_COUNTERS : cause));
    }

    /** Reads a rate in the form that a cluster writes, such as {@code 1000/s}. */
    private static long perDay(String text) {
        Matcher rate = RATE.matcher(text);
        long perDay = 0;
        if (rate.matches()) {
            perDay = Long.parseLong(rate.group(1)) * UNITS_IN_DAY.get(rate.group(2));
        }
        if (perDay == 0 || perDay > MAX_PER_DAY) {
            throw new IllegalArgumentException("max_rate is not a rate");
        }
        return perDay;
    }
}
