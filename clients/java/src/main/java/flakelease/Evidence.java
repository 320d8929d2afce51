package flakelease;

import java.util.LinkedHashMap;
import java.util.Map;

/**
 * What an agent tells a cluster about its last lease, so that the cluster can notice a second
 * history, or a lost one. It travels in a header, which a node of format 1 ignores.
 */
final class Evidence {
    /** Proxies commonly refuse a header line of more than 8 KiB. */
    private static final int MAX_HEADER_BYTES = 7000;

    private Evidence() {
    }

    /**
     * The header's value, or null with no {@code stamp}. If it would be too long for a proxy, the
     * label is left out, and then the window.
     *
     * @param claimed the lease whose window the agent claims, or null
     */
    static String header(String stamp, long epoch, Lease claimed) {
        if (stamp == null) {
            return null;
        }
        Map<String, Object> evidence = new LinkedHashMap<>();
        evidence.put("stamp", stamp);
        evidence.put("epoch", Json.unsigned(epoch));
        if (claimed != null) {
            Map<String, Object> window = window(claimed);
            evidence.put("window", window);
            if (isTooLong(evidence)) {
                window.remove("holder");
            }
            if (isTooLong(evidence)) {
                evidence.remove("window");
            }
        }
        return Json.write(evidence);
    }

    private static boolean isTooLong(Map<String, Object> evidence) {
        return Json.write(evidence).length() > MAX_HEADER_BYTES;
    }

    private static Map<String, Object> window(Lease lease) {
        Map<String, Object> layout = new LinkedHashMap<>();
        layout.put("fields", lease.layout.fields());
        layout.put("tick_ms", lease.layout.tickMs);
        layout.put("origin_ms", lease.layout.originMs);
        Map<String, Object> window = new LinkedHashMap<>();
        window.put("workers", lease.workerRanges());
        window.put("not_before_ms", lease.notBefore);
        window.put("not_after_ms", lease.notAfter);
        window.put("ttl_ms", lease.ttlMs);
        window.put("layout", layout);
        if (!lease.holder.isEmpty()) {
            window.put("holder", lease.holder);
        }
        return window;
    }
}
