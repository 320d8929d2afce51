package flakelease;

import java.util.function.Supplier;

/**
 * A lease's token, and its rotation. Pure.
 *
 * <p>Each renewal offers a next token, and the cluster then retires the present one. Two copies of
 * an agent draw different next tokens, so the cluster renews for one and refuses the other.
 *
 * <p>The pair stays the same until it is answered, since it may have been applied with the answer
 * lost. That holds even after an old node has refused the new field: the agent then asks without
 * the next token, but the cluster may already have taken it from an earlier attempt.
 */
final class Tokens {
    /** A token, and the clocks just before it was drawn. */
    static final class Drawn {
        final String token;
        final Now at;

        private Drawn(String token, Now at) {
            this.token = token;
            this.at = at;
        }

        /** Null if {@code source} gives no token. */
        static Drawn from(Supplier<String> source, Now at) {
            String token = source.get();
            return token == null ? null : new Drawn(token, at);
        }
    }

    /** Whether requests name the next token. */
    private enum Mode {
        /** They do, until a node refuses the field. */
        OFFER,
        /** They do not. */
        WITHHOLD,
        /**
         * They do, and go on through one refusal. Otherwise a balancer that alternates between an
         * old node and a new one would send each kind of request to the wrong node for ever.
         */
        INSIST
    }

    private Drawn present;
    /** A next token that no answer has confirmed, or null. The two fields below are about it. */
    private Drawn next;
    private Mode mode;
    /** Whether the present token alone has been refused as wrong. */
    private boolean disputed;
    /** Whether the next renewal offers a new token. */
    private boolean rotates;

    Tokens(Drawn present, boolean rotates) {
        this.present = present;
        this.rotates = rotates;
    }

    /** When the newest token was drawn. Copies of the agent made since then share it. */
    Now drawnAt() {
        return (next == null ? present : next).at;
    }

    boolean isRotating() {
        return next != null;
    }

    /** Draws a next token if a renewal needs one. False if {@code source} gives none. */
    boolean prepare(Now now, Supplier<String> source) {
        if (rotates && next == null) {
            next = Drawn.from(source, now);
            mode = Mode.OFFER;
            disputed = false;
            return next != null;
        }
        return true;
    }

    /** The {@code token} of a request. */
    String token() {
        return present.token;
    }

    /** The {@code next_token} of a request, or null. */
    String nextToken() {
        return next == null || mode == Mode.WITHHOLD ? null : next.token;
    }

    /** Names the next token again, if there is one. */
    void offer() {
        mode = Mode.OFFER;
    }

    /** Whether the answer to {@code request} still counts. */
    boolean matches(Request request) {
        if (!request.token.equals(present.token)) {
            return false;
        } else if (request.offersToken()) {
            return next != null && request.nextToken.equals(next.token);
        }
        // An answer from before the rotation began must not end it.
        return next == null || mode == Mode.WITHHOLD && request.sent >= next.at.mono;
    }

    /**
     * A renewal succeeded. It {@code offered} the next token or not, and its answer says whether
     * the cluster rotates tokens.
     */
    void renewed(boolean offered, boolean clusterRotates) {
        rotates = clusterRotates;
        if (next != null && offered) {
            present = next;
            next = null;
        } else if (rotates) {
            // An earlier attempt with the pair may still be applied.
            mode = Mode.INSIST;
        } else {
            next = null;
        }
    }

    /**
     * A request was refused. Gives whether the lease's token is certainly not ours.
     *
     * <p>An old cluster that has given our epoch to another lease refuses both kinds of request for
     * ever. So once the window has {@code lapsed}, a second {@code wrong_token} is believed.
     */
    boolean refused(boolean offered, Failure failure, boolean lapsed) {
        if (next != null && offered && failure.is("invalid_request")) {
            mode = mode == Mode.INSIST ? Mode.OFFER : Mode.WITHHOLD;
            return false;
        }
        if (next != null && !offered && failure.is("wrong_token")) {
            boolean isSecond = disputed;
            mode = Mode.INSIST;
            disputed = true;
            return isSecond && lapsed;
        }
        return failure.is("wrong_token");
    }
}
