package flakelease;

import java.util.function.Function;

/** What came of one HTTP request, before it is understood. Pure. */
final class Answer {
    /** The stamp of a success, or null. A cluster of format 1 sends none. */
    final String stamp;
    private final String server;
    private final int status;
    private final String body;
    private final Failure failure;

    Answer(String server, int status, String stamp, String body) {
        this.server = server;
        this.status = status;
        this.stamp = stamp;
        this.body = body;
        failure = null;
    }

    /** No answer came. */
    Answer(Failure failure) {
        this.failure = failure;
        server = null;
        status = 0;
        stamp = null;
        body = null;
    }

    /** Gives the body of a success to {@code onSuccess}, and anything else to {@code onFailure}. */
    <T> T read(Function<Fields, T> onSuccess, Function<Failure, T> onFailure) {
        if (failure != null) {
            return onFailure.apply(failure);
        }
        boolean isSuccess = status / 100 == 2;
        try {
            Fields fields = Fields.parse(body);
            return isSuccess ? onSuccess.apply(fields) : onFailure.apply(refusal(fields));
        } catch (IllegalArgumentException e) {
            // As from a load balancer, which may have passed the request on first.
            String what = isSuccess ? "an unexpected body (" + e.getMessage() + ")" : "" + status;
            return onFailure.apply(foreign(server, what));
        }
    }

    static Failure foreign(String server, String what) {
        return Failure.unreachable(server + " answered with " + what
                + "; check that it is a flakelease node's client port");
    }

    private static Failure refusal(Fields body) {
        Fields error = body.object("error");
        long retry = error.has("retry_after_ms") ? error.saturated("retry_after_ms") : Times.NONE;
        return Failure.refused(error.string("code"), error.string("message"), retry);
    }
}
