package flakelease;

import java.time.Duration;
import java.util.Collection;
import java.util.List;

/**
 * Mints IDs locally, under a lease that a daemon thread of its own keeps.
 *
 * <pre>{@code
 * try (var agent = Agent.builder("http://127.0.0.1:7400").pool("default").connect()) {
 *     long id = agent.nextId();
 * }
 * }</pre>
 *
 * <p>Make one for each process and pool, and share it between any number of threads, virtual ones
 * too. Its IDs rise strictly, across threads and changes of lease. A call that has to wait on an
 * interrupted thread fails with the reason {@code INTERRUPTED}, and leaves the thread interrupted.
 */
public final class Agent implements AutoCloseable {
    private static final Minter.Reader<long[]> IDS =
            (window, first, ids, from) -> window.space.write(first, ids, from);
    // The epoch is read once the ID is taken, so an ID beyond an old ceiling has the new epoch.
    private static final Minter.Reader<Fenced[]> FENCED = (window, first, out, from) -> {
        out[0] = new Fenced(window.space.idAt(first), window.epoch, window.space.workerAt(first));
        return 0;
    };

    private final Minter minter;
    // These three are the minter's. Each pointer that a mint follows adds to its cost.
    private final Generator generator;
    private final Clocks clocks;
    private final boolean onSystemClock;
    private final Shared shared;
    private final Refill refill;
    private final Runnable shutdown;

    Agent(Shared shared, Refill refill, Runnable shutdown) {
        this.minter = shared.minter;
        this.generator = minter.generator;
        this.clocks = minter.clocks;
        this.onSystemClock = clocks.isSystem();
        this.shared = shared;
        this.refill = refill;
        this.shutdown = shutdown;
    }

    /**
     * Begins an agent for the cluster at {@code endpoints}: any of its nodes, or a load balancer.
     *
     * <p>An item may hold several, between commas. One with no scheme is {@code http}, or
     * {@code https} if there is a {@linkplain AgentBuilder#caFile CA file}, and its port defaults
     * to 7400. Connecting fails if there is no endpoint, or one is malformed.
     */
    public static AgentBuilder builder(String... endpoints) {
        return builder(List.of(endpoints));
    }

    /** The same as {@link #builder(String...)}. */
    public static AgentBuilder builder(Collection<String> endpoints) {
        return new AgentBuilder(List.copyOf(endpoints));
    }

    /**
     * The next ID, with no I/O, lock or allocation. It waits out a used-up tick, or a small
     * {@linkplain AgentBuilder#maxBackwardStep backward step} of the clock.
     *
     * @throws MintException at once, while the agent is halted
     */
    public long nextId() {
        // The clock comes first, so that the loads that follow overlap with its arithmetic.
        long id = onSystemClock ? generator.mintAt(System.currentTimeMillis(), clocks) : -1;
        return id >= 0 ? id : afterWait(minter.mint(1, Minter.ID, null, 0));
    }

    /**
     * The next ID, waiting out a halt for up to {@code timeout}.
     *
     * @throws MintException if the halt outlasts {@code timeout}; at once if it is not temporary
     */
    public long nextId(Duration timeout) {
        return orThrow(minter.oneWithin(Times.nanos(timeout)));
    }

    /**
     * The next ID, with no wait at all.
     *
     * @throws MintException as {@link #nextId()} does, and for the delays that it would wait out
     */
    public long tryNextId() {
        return orThrow(minter.tryOne());
    }

    /**
     * Like {@link #nextId()}, with the ID's epoch and worker.
     *
     * @throws MintException at once, while the agent is halted
     */
    public Fenced nextFenced() {
        Fenced[] minted = new Fenced[1];
        afterWait(minter.mint(1, FENCED, minted, 0));
        return minted[0];
    }

    /**
     * {@code count} rising IDs, waiting for as many ticks as that takes.
     *
     * @throws MintException if the agent is halted, or halts on the way
     * @throws IllegalArgumentException if {@code count} is negative
     */
    public long[] nextIds(int count) {
        if (count < 0) {
            throw new IllegalArgumentException("cannot mint " + count + " IDs: give 0 or more");
        }
        long[] ids = new long[count];
        fill(ids);
        return ids;
    }

    /**
     * Like {@link #nextIds}, into an array of the caller's, with no allocation.
     *
     * @throws MintException if the agent is halted, or halts on the way. Use none of {@code ids}
     */
    public void fill(long[] ids) {
        int done = 0;
        while (done < ids.length) {
            done += (int) afterWait(minter.mint(ids.length - done, IDS, ids, done));
        }
    }

    /**
     * Fills the start of {@code ids} from the present tick, with no wait. It writes at least one ID
     * unless the array is empty, and all are of one epoch.
     *
     * @throws MintException as {@link #tryNextId} does
     */
    public Filled tryFill(long[] ids) {
        if (ids.length == 0) {
            orThrow(minter.halt());
            return new Filled(0, generator.current.epoch);
        }
        Filled[] filled = new Filled[1];
        orThrow(minter.tryMint(ids.length, (window, first, out, from) -> {
            filled[0] = new Filled(window.space.write(first, out, from), window.epoch);
            return 0;
        }, ids, 0));
        return filled[0];
    }

    /**
     * The counter {@code name}, which {@code flakelease counter create} has made. This returns at
     * once, and the agent fetches the first few values meanwhile. If the cluster has no such
     * counter, its calls fail with {@code UNKNOWN_COUNTER}.
     */
    public Counter counter(String name) {
        String stripped = name.strip();
        if (!Names.isName(stripped)) {
            return new Counter(new CounterEntry(stripped), shared, refill);
        }
        return shared.registry.counter(stripped, entry -> {
            refill.prepare(entry);
            return new Counter(entry, shared, refill);
        });
    }

    /** The agent's state now. */
    public Status status() {
        return shared.status();
    }

    /** Follows the changes from now on. Call this first and {@link #status} second to miss none. */
    public StatusWatch watch() {
        return new StatusWatch(shared.published);
    }

    /** The agent's counts, which also give its Prometheus metrics. */
    public Stats stats() {
        return shared.counts.snapshot(shared.pool, status());
    }

    /**
     * Ends minting and every counter, and then releases the lease, so that its workers can be
     * granted again at once. If the cluster does not answer within 3 s, the lease is left to lapse.
     * Requests that are still under way are cut off. It throws nothing, and a second call does no
     * harm.
     *
     * <p>A thread that was interrupted earlier still waits for the release, since that is how
     * programs stop. A new interrupt ends the wait, and the release goes on in the background.
     */
    @Override
    public void close() {
        shared.seal();
        shared.registry.wake();
        shutdown.run();
    }

    @Override
    public String toString() {
        return "Agent[pool " + shared.pool + ", " + status() + "]";
    }

    /** A delay that a call has waited for in vain counts as a halt. */
    private long afterWait(long outcome) {
        if (outcome < 0 && minter.delay(outcome) != Times.NONE) {
            shared.countFailedMint(outcome);
        }
        return orThrow(outcome);
    }

    private long orThrow(long outcome) {
        if (outcome >= 0) {
            return outcome;
        }
        boolean isInterrupt = Halt.reason(outcome) == MintException.Reason.INTERRUPTED;
        if (minter.delay(outcome) == Times.NONE && !isInterrupt) {
            shared.countFailedMint(outcome);
        }
        throw new MintException(outcome);
    }
}
