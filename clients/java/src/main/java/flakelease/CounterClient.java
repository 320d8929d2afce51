package flakelease;

import java.util.List;

/** Stays with an endpoint for as long as it serves counters, and moves on when it does not. */
final class CounterClient {
    /** A node that has answered nothing for this long is left for the next. */
    private static final long SILENCE = 900 * Times.MILLISECOND;

    private final List<String> endpoints;
    private int current;
    /** Since when the current node has had a request to answer, and has answered none; or null. */
    private Long silentSince;
    private boolean hasFailed;

    CounterClient(List<String> endpoints) {
        this.endpoints = endpoints;
    }

    /** The call to the endpoint whose turn it is. */
    Http.Call call(CounterRequest request) {
        long now = System.nanoTime();
        boolean movesOn = hasFailed || silentSince != null && now - silentSince >= SILENCE;
        hasFailed = false;
        current = (current + (movesOn ? 1 : 0)) % endpoints.size();
        if (movesOn || silentSince == null) {
            silentSince = now;
        }
        return new Http.Call(endpoints.get(current), request.path(), request.body(),
                request.evidence());
    }

    /** Learns where to send the next request. {@code failure} is null after a success. */
    void note(String endpoint, Failure failure) {
        if (endpoint.equals(endpoints.get(current))) {
            // Any other node would have said the same of these three.
            hasFailed = failure != null
                    && !failure.is("counter_exhausted", "rate_exceeded", "unknown_counter");
            silentSince = null;
        }
    }

    Failure noAnswer() {
        return Endpoints.noAnswer(endpoints);
    }
}
