package flakelease;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * The agent's own thread. It alone runs the keepers, so they need no lock. Each request blocks a
 * pooled thread, and its answer comes back through the inbox. All are daemons.
 */
final class AgentThread {
    /** A timer sees no suspend, step or injected clock, so the thread looks this often. */
    static final long LONGEST_SLEEP = 100 * Times.MILLISECOND;

    final Shared shared;
    final Connecting connecting;
    private final Http http;
    private final BlockingQueue<Runnable> inbox = new LinkedBlockingQueue<>();
    private final ExecutorService requests = new ThreadPoolExecutor(0, Integer.MAX_VALUE, 30,
            TimeUnit.SECONDS, new SynchronousQueue<>(), work -> daemon(work, "flakelease-http"));
    /** Done once nothing more can be minted. */
    private final CompletableFuture<Void> sealed = new CompletableFuture<>();
    private volatile boolean closing;
    private Thread thread;

    AgentThread(Shared shared, Http http, Connecting connecting) {
        this.shared = shared;
        this.http = http;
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
        try {
            requests.execute(() -> {
                Answer answer = http.post(call);
                post(() -> then.accept(answer));
            });
        } catch (OutOfMemoryError e) {
            // A process at its limit of threads may be below it again at the next attempt.
            post(() -> then.accept(new Answer(Failure.unreachable("no thread to ask with: " + e))));
        }
    }

    /** Seals and releases, as {@link Agent#close} describes. */
    void close() {
        closing = true;
        post(() -> { });
        // A log handler or a clock may call this on the thread itself.
        if (Thread.currentThread() == thread) {
            return;
        }
        boolean interrupted = Thread.interrupted();
        try {
            // Only this thread may seal, since it must know the last ID before it releases.
            sealed.join();
            thread.join();
        } catch (InterruptedException e) {
            interrupted = true;
        } finally {
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    private void run(LeaseDriver lease, CounterDriver counters) {
        try {
            while (!closing && !connecting.hasFailed()) {
                long untilLease = lease == null ? LONGEST_SLEEP : lease.step();
                receive(Math.min(untilLease, counters.step()));
            }
            shared.registry.close();
            if (lease != null) {
                release(lease);
            }
        } catch (RuntimeException | Error e) {
            connecting.crash(e);
            Log.log(System.Logger.Level.ERROR, shared.about("the agent's thread failed"), e);
        } finally {
            // However the thread ends, nothing more is minted, and the callers hear of it.
            try {
                shared.finish();
            } finally {
                sealed.complete(null);
                requests.shutdown();
            }
        }
    }

    private void release(LeaseDriver lease) {
        lease.stop();
        sealed.complete(null);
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
        } catch (InterruptedException e) {
            // Containers interrupt the threads of an application that they unload.
            Log.warn(shared.about("the agent's thread was interrupted, so the agent shuts down"));
            connecting.crash(e);
            closing = true;
        }
    }

    /** It inherits no thread-local values, which could keep a request's context alive. */
    private static Thread daemon(Runnable work, String name) {
        Thread daemon = new Thread(null, work, name, 0, false);
        daemon.setDaemon(true);
        daemon.setPriority(Thread.NORM_PRIORITY);
        return daemon;
    }
}
