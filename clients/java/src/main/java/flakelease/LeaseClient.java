package flakelease;

import java.util.Arrays;
import java.util.List;
import java.util.StringJoiner;

/** Stays with an endpoint for as long as it keeps the lease, and moves on when it does not. */
final class LeaseClient {
    private final List<String> endpoints;
    /** Each endpoint's latest failure, since the last success at any. */
    private final Failure[] failures;
    private int current;
    /** Whether the next request moves on, since the last has had no useful answer. */
    private boolean tryNext;
    /** When the request was made that last settled the choice of endpoint. */
    private long chosenBy;

    LeaseClient(List<String> endpoints) {
        this.endpoints = endpoints;
        failures = new Failure[endpoints.size()];
    }

    /** The call to the endpoint whose turn it is. */
    Http.Call call(Request request, String pool) {
        current = (current + (tryNext ? 1 : 0)) % endpoints.size();
        tryNext = true;
        return new Http.Call(endpoints.get(current), request.path(pool), request.body(),
                request.evidence);
    }

    /**
     * Learns where to send the next request. A node whose answers are not {@code prompt}, or that
     * another has overtaken, cannot keep a lease alive.
     */
    void note(String endpoint, Request request, Reply reply, boolean prompt) {
        int index = endpoints.indexOf(endpoint);
        if (reply.failure == null) {
            Arrays.fill(failures, null);
        } else {
            failures[index] = reply.failure;
        }
        boolean useful = reply.failure == null || isClusterWide(reply.failure);
        if (useful && prompt && request.sent >= chosenBy) {
            current = index;
            tryNext = false;
            chosenBy = request.sent;
        }
    }

    /**
     * The failure to report, of those since the last success, or null. A live node's refusal says
     * more than that another node is down.
     */
    Failure likeliestCause() {
        if (failures[current] != null && isClusterWide(failures[current])) {
            return failures[current];
        }
        StringJoiner causes = new StringJoiner("; ");
        for (Failure failure : failures) {
            if (failure != null && failure.kind() == Failure.Kind.REFUSED) {
                return failure;
            } else if (failure != null) {
                causes.add(failure.toString());
            }
        }
        return causes.length() == 0 ? null : Failure.unreachable(causes.toString());
    }

    Failure noAnswer() {
        return Endpoints.noAnswer(endpoints);
    }

    /**
     * Whether any other node would have said the same. A node that is cut off, or that has an older
     * token file, speaks only for itself.
     */
    private static boolean isClusterWide(Failure failure) {
        return failure.is("clock_skew", "lease_closed", "not_yet", "pool_exhausted", "wrong_token");
    }
}
