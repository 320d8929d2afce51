package flakelease;

import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Stands in for the cluster behind one agent, in a unit test. It needs no network.
 *
 * <pre>{@code
 * var fake = new FakeLease();
 * var orders = new OrderService(fake.agent());
 * fake.revoke();  // nextId now throws
 * }</pre>
 *
 * <p>The agent runs the real generator under a lease that nobody granted, which has one worker and
 * never runs out. Its IDs can collide with those of any other process, so keep it out of
 * production. Any name is a counter that starts at 1, and has no gaps.
 */
public final class FakeLease {
    private static final AtomicInteger NEXT_WORKER = new AtomicInteger();

    private final Layout layout;
    private final int worker;
    private final Generator generator = new Generator();
    private final FakeCounters counters = new FakeCounters();
    private final Shared shared;
    private final Agent agent;
    /** Only one thread at a time may change the generator, and publish that. */
    private final Lock lock = new ReentrantLock();
    private long epoch;

    /** A lease in the {@code twitter} layout, on the system's clock. */
    public FakeLease() {
        this(Layout.TWITTER, Clock.system());
    }

    /** A lease with epoch 1. Those of one process take the layout's workers in turn. */
    public FakeLease(Layout layout, Clock clock) {
        this.layout = layout;
        worker = NEXT_WORKER.getAndIncrement() & layout.maxWorker();
        var minter = new Minter(generator, new Clocks(clock), Minter.DEFAULT_BACKWARD_STEP, true);
        shared = new Shared(minter, "default");
        agent = new Agent(shared, counters, () -> change(generator::finish));
        grant();
    }

    /** The agent that holds this lease. */
    public Agent agent() {
        return agent;
    }

    /** Closes the lease. The agent halts with {@code LEASE_LOST}. */
    public void revoke() {
        change(generator::seal);
    }

    /** Grants a new lease with the next epoch. It starts in the tick after the last ID's. */
    public void grant() {
        change(() -> {
            if (!shared.registry.isClosed()) {
                epoch++;
                long end = layout.timeOf(layout.endTick);
                Lease lease = new Lease(epoch, new int[] {worker}, "", 0, end, 0, layout);
                generator.install(lease, Long.MAX_VALUE);
                shared.counts.add(Metric.ACQUISITIONS);
            }
        });
    }

    /**
     * Gives a counter the values from {@code first} to {@code last}, after which it is exhausted.
     * Like a real one, it skips any that it has passed already.
     *
     * @throws IllegalArgumentException if either is negative
     */
    public void setCounter(String name, long first, long last) {
        if (first < 0 || last < 0) {
            throw new IllegalArgumentException("a counter has no negative values");
        }
        counters.set(name.strip(), first, last);
    }

    /** Makes a counter unknown, until {@link #setCounter} makes it again. */
    public void deleteCounter(String name) {
        counters.delete(name.strip());
    }

    /** With false, every counter fails as it does once an outage has outlasted its reserve. */
    public void setCountersAvailable(boolean available) {
        counters.setAvailable(available);
    }

    private void change(Runnable step) {
        lock.lock();
        try {
            step.run();
            shared.publish();
        } finally {
            lock.unlock();
        }
    }
}
