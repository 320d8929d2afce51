package flakelease;

/** Why a counter's callers may be short of values. It never changes. */
final class Outlook {
    static final Outlook INITIAL = new Outlook(null, 0, Times.NONE, false);

    /** Why the last request failed, or null. */
    final Failure failure;
    /** The calls up to this one began before a request that the cluster has answered. */
    final long answeredCalls;
    /** Since when the cluster has answered none of the requests, or {@link Times#NONE}. */
    final long unansweredSince;
    /** Whether the last segment had fewer values than were asked for. */
    final boolean wasCutShort;

    Outlook(Failure failure, long answeredCalls, long unansweredSince, boolean wasCutShort) {
        this.failure = failure;
        this.answeredCalls = answeredCalls;
        this.unansweredSince = unansweredSince;
        this.wasCutShort = wasCutShort;
    }

    Outlook withSilenceSince(long since) {
        return new Outlook(failure, answeredCalls, since, wasCutShort);
    }

    Outlook withFailure(Failure cause) {
        return new Outlook(cause, answeredCalls, unansweredSince, wasCutShort);
    }

    /** The cluster's refusal, or null if there is none that judges the request. */
    Failure verdict() {
        return failure != null && failure.isVerdict() ? failure : null;
    }
}
