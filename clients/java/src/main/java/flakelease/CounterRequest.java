package flakelease;

import java.util.LinkedHashMap;
import java.util.Map;

/** A request for a segment, or a contact, which only shows the agent's evidence. */
final class CounterRequest {
    /** The most values that one segment holds. */
    static final long MAX_COUNT = 1_000_000_000;

    /** Counts an agent's requests, from 1. */
    final long serial;
    /** The agent's last stamp, or null. */
    final String stamp;
    /** The counter's name; null for a contact. */
    final String name;
    final long count;
    /** The highest value that the agent has been given, or {@link Stock#NONE}. */
    final long after;
    /** Fewer than this are of no use. It is sent if it is above 1. */
    private final long needed;

    CounterRequest(long serial, String stamp, String name, long count, long after, long needed) {
        this.serial = serial;
        this.stamp = stamp;
        this.name = name;
        this.count = count;
        this.after = after;
        this.needed = needed;
    }

    static CounterRequest contact(long serial, String stamp) {
        return new CounterRequest(serial, stamp, null, 0, Stock.NONE, 0);
    }

    boolean isContact() {
        return name == null;
    }

    String path() {
        return isContact() ? "/v1/evidence" : "/v1/counters/" + name + "/segments";
    }

    String body() {
        Map<String, Object> body = new LinkedHashMap<>();
        if (!isContact()) {
            body.put("count", count);
        }
        if (after != Stock.NONE) {
            body.put("after", Long.toString(after));
        }
        if (needed > 1) {
            body.put("needed", needed);
        }
        return Json.write(body);
    }

    /** The value of the evidence header, or null. */
    String evidence() {
        return Evidence.header(stamp, 0, null);
    }
}
