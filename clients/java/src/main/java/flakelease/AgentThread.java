package flakelease;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * The agent's own thread. It alone runs the keepers, so they need no lock. The answers to its
 * requests come back through the inbox.
 */
final class AgentThread {
    /** A timer sees no suspend, step or injected clock, so the thread looks this often. */
    static final long LONGEST_SLEEP = 100 * Times.MILLISECOND;
    /** How long a close waits for the thread, which a clock of the program's can hold up. */
    private static final long CLOSE_LIMIT = Keeper.RELEASE_LIMIT + 500 * Times.MILLISECOND;

    final Shared shared;
    final Connecting connecting;
    private final Requests requests;
    private final BlockingQueue<Runnable> inbox = new LinkedBlockingQueue<>();
    private Thread thread;

    AgentThread(Shared shared, Requests requests, Connecting connecting) {
        this.shared = shared;
        this.requests = requests;
        this.connecting = connecting;
    }

    /** {@code lease} is null for an agent that is for counters only. */
    void start(LeaseDriver lease, CounterDriver counters) {
        thread = daemon(() -> run(lease, counters), "flakelease");
        thread.start();
    }

    /** Has the thread run {@code task}, unless it ends first. */
    void post(Runnable task) {
        inbox.add(task);
    }

    /** Starts a request, whose answer this thread will give to {@code then}. */
    void send(Http.Call call, Consumer<Answer> then) {
        requests.send(call, this::post, then);
    }

    /** Waits for the release, as {@link Agent#close} describes. The caller has sealed. */
    void close() {
        post(() -> { });
        // A clock may call this on the thread itself.
        if (Thread.currentThread() == thread) {
            return;
        }
        boolean interrupted = Thread.interrupted();
        try {
            TimeUnit.NANOSECONDS.timedJoin(thread, CLOSE_LIMIT);
            requests.close();
            Log.flush();
        } catch (InterruptedException e) {
            interrupted = true;
        } finally {
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    private void run(LeaseDriver lease, CounterDriver counters) {
        Throwable fault = null;
        try {
            while (!shared.registry.isClosed() && !connecting.hasFailed()) {
                long untilLease = lease == null ? LONGEST_SLEEP : lease.step();
                receive(Math.min(untilLease, counters.step()));
            }
            shared.seal();
            if (lease != null) {
                release(lease);
            }
        } catch (Throwable e) {
            fault = e;
        }
        // This comes before anything that could fail in its turn.
        shared.seal();
        while (!announceEnd(fault)) {
            try {
                Thread.sleep(LONGEST_SLEEP / Times.MILLISECOND);
            } catch (InterruptedException e) {
                return;
            }
        }
    }

    /** Tells all who wait that the thread ends. False if there is no memory to do so yet. */
    private boolean announceEnd(Throwable fault) {
        try {
            if (fault != null) {
                connecting.crash(fault);
            }
            requests.close();
            shared.registry.wake();
            shared.publish();
            if (fault != null) {
                Log.error(shared.about("the agent's thread failed"), fault);
            }
            return true;
        } catch (OutOfMemoryError e) {
            return false;
        }
    }

    private void release(LeaseDriver lease) {
        lease.stop();
        // In real time, since an injected clock may stand still.
        long started = System.nanoTime();
        long sleep = lease.step();
        while (!lease.isStopped() && System.nanoTime() - started <= Keeper.RELEASE_LIMIT) {
            receive(sleep);
            sleep = lease.step();
        }
    }

    private void receive(long longest) {
        try {
            Runnable task = inbox.poll(Math.min(longest, LONGEST_SLEEP), TimeUnit.NANOSECONDS);
            if (task != null) {
                task.run();
            }
            requests.expire(System.nanoTime());
        } catch (InterruptedException e) {
            // Containers interrupt the threads of an application that they unload.
            shared.seal();
            shared.registry.wake();
            Log.warn(shared.about("the agent's thread was interrupted, so the agent shuts down"));
            connecting.crash(e);
        }
    }

    /** It inherits no thread-local values, which could keep a request's context alive. */
    static Thread daemon(Runnable work, String name) {
        Thread daemon = new Thread(null, work, name, 0, false);
        daemon.setDaemon(true);
        daemon.setPriority(Thread.NORM_PRIORITY);
        return daemon;
    }
}
