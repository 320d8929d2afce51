package flakelease;

import java.time.Duration;
import java.util.Locale;
import java.util.Optional;

/** No ID was minted. Where {@link #isTemporary} is true, the agent recovers unaided. */
public final class MintException extends FlakeleaseException {
    private static final long serialVersionUID = 1;

    /** Why no ID was minted. Later releases may add reasons. */
    public enum Reason {
        /** The first lease has not been granted yet. */
        NO_LEASE(true, "no lease has been granted yet; the agent keeps asking, and its status says "
                + "why"),
        /** The lease was revoked, was taken over, or went to a copy of this agent. */
        LEASE_LOST(true, "the cluster closed this agent's lease; minting resumes once it has a new "
                + "one"),
        /** The lease's window or its TTL ended before a renewal was acknowledged. */
        LEASE_EXPIRED(true, "the lease ran out before it could be renewed; minting resumes after "
                + "the next renewal, so check that the cluster is reachable and that this "
                + "machine's clock is right"),
        /** The clock is behind the last ID minted, or behind the start of the lease. */
        CLOCK_BEHIND(true, "the clock stepped back, and is {} behind; minting resumes when it has "
                + "caught up"),
        /** This tick has no IDs left. A call that waits gives this if the clock stands still. */
        TICK_USED_UP(true, "this tick's IDs are used up; retry when the clock has moved, or lease "
                + "more workers"),
        /** The clock is past the last date of the pool's layout. */
        LAYOUT_EXHAUSTED(false, "the clock is past the end of the layout's time field; check it, "
                + "or make a new pool"),
        /** The agent was closed. */
        SHUT_DOWN(false, "the agent was shut down; connect a new one"),
        /** The agent is {@linkplain AgentBuilder#countersOnly for counters only}. */
        NO_WORKER(false, "this agent is for counters only, and holds no worker; start one with a "
                + "lease"),
        /** The call had to wait, and its thread was interrupted. It still is. */
        INTERRUPTED(true, "the thread was interrupted while it waited for an ID");

        private final boolean temporary;
        private final String message;

        Reason(boolean temporary, String message) {
            this.temporary = temporary;
            this.message = message;
        }

        /** Whether a later call on the same agent can succeed. */
        public boolean isTemporary() {
            return temporary;
        }

        /** The reason as one word, such as {@code clock_behind}, for logs and metrics. */
        public String code() {
            return name().toLowerCase(Locale.ROOT);
        }
    }

    /** The reason and its length, as {@link Halt} packs them. */
    private final long halt;

    MintException(long halt) {
        super(describe(halt), null);
        this.halt = halt;
    }

    static String describe(long halt) {
        String span = Times.format(Times.nanos(Halt.millis(halt)));
        return Halt.reason(halt).message.replace("{}", span);
    }

    /** Why no ID was minted. */
    public Reason reason() {
        return Halt.reason(halt);
    }

    /** How far the clock has to go, for {@code CLOCK_BEHIND} and {@code TICK_USED_UP}. */
    public Optional<Duration> retryAfter() {
        boolean isTimed = reason() == Reason.CLOCK_BEHIND || reason() == Reason.TICK_USED_UP;
        return isTimed ? Optional.of(Duration.ofMillis(Halt.millis(halt))) : Optional.empty();
    }

    @Override
    public boolean isTemporary() {
        return reason().isTemporary();
    }
}
