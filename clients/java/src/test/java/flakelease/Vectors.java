package flakelease;

import static flakelease.Replay.object;

/** Replays the vectors of layouts and IDs. */
final class Vectors {
    private Vectors() {
    }

    static Object apply(Fields event) {
        String text = event.string("layout");
        Layout layout;
        try {
            layout = text.startsWith("{") ? Lease.readLayout(Fields.parse(text)) : Layout.of(text);
        } catch (IllegalArgumentException e) {
            return object("error", "invalid");
        }
        if (event.has("id")) {
            return decode(layout, event.string("id"));
        }
        return object("fields", layout.fields(), "tick_ms", layout.tick().toMillis(),
                "origin_ms", layout.origin().toEpochMilli(), "max_worker", layout.maxWorker(),
                "end_ms", "" + layout.end().toEpochMilli());
    }

    private static Object decode(Layout layout, String id) {
        try {
            IdParts parts = layout.parse(id);
            return object("time_ms", parts.time().toEpochMilli(), "worker", parts.worker(),
                    "sequence", parts.sequence());
        } catch (IllegalArgumentException e) {
            if (e.getMessage().contains("expected decimal digits")) {
                return object("error", "not_a_number");
            }
            boolean isWide = e.getMessage().contains("too many bits");
            return object("error", isWide ? "too_wide" : "out_of_range");
        }
    }
}
