package flakelease;

/** What became of a {@link Request}. With neither a lease nor a failure, it was released. */
final class Reply {
    /** The lease that was granted or renewed, or null. */
    final Lease lease;
    /** The lease's stamp, or null. */
    final String stamp;
    /** Null, unless it was refused or its fate is unknown. */
    final Failure failure;

    Reply(Lease lease, String stamp, Failure failure) {
        this.lease = lease;
        this.stamp = stamp;
        this.failure = failure;
    }

    static Reply read(Request request, Answer answer) {
        return answer.read(body -> {
            if (request.kind != Request.Kind.RELEASE) {
                return new Reply(Lease.read(body), answer.stamp, null);
            }
            // These only show that the answer is a coordinator's.
            body.unsigned("epoch");
            body.bool("open");
            return new Reply(null, null, null);
        }, cause -> new Reply(null, null, cause));
    }

    boolean isReleased() {
        return lease == null && failure == null;
    }

    /** Whether a lease that this reply has lost went to a copy of the agent. */
    boolean isWrongToken() {
        return failure != null && failure.is("wrong_token");
    }
}
