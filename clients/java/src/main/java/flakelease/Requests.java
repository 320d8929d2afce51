package flakelease;

import java.io.IOException;
import java.net.Proxy;
import java.net.Socket;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.BiFunction;
import java.util.function.Consumer;

/**
 * The requests that are under way. Each blocks a pooled thread, and gets exactly one answer within
 * its time limit, whatever becomes of that thread. Only the agent's thread may send and expire.
 */
final class Requests {
    /** Long enough to hear a node say that it has no quorum. The keepers ask elsewhere sooner. */
    static final long LIMIT = 6 * Times.SECOND;
    /** For each endpoint, since nothing can cut off a look-up of its name that hangs. */
    static final int MAX_THREADS = 384;

    private static final class Pending {
        final long started = System.nanoTime();
        final Socket socket = new Socket(Proxy.NO_PROXY);
        final String endpoint;
        /** Null once it has been called. */
        Consumer<Answer> then;

        Pending(String endpoint, Consumer<Answer> then) {
            this.endpoint = endpoint;
            this.then = then;
        }

        void settle(Answer answer) {
            Consumer<Answer> waiting = then;
            then = null;
            if (waiting != null) {
                waiting.accept(answer);
            }
        }

        void hangUp() {
            try {
                socket.close();
            } catch (IOException ignored) {
                // The socket is closed all the same.
            }
        }
    }

    private final BiFunction<Http.Call, Socket, Answer> post;
    /** The oldest comes first. */
    private final Queue<Pending> pending = new ConcurrentLinkedQueue<>();
    private final Map<String, ExecutorService> pools = new ConcurrentHashMap<>();
    private volatile boolean closed;

    Requests(BiFunction<Http.Call, Socket, Answer> post) {
        this.post = post;
    }

    /** Starts a request. {@code home} runs tasks on the agent's thread. */
    void send(Http.Call call, Executor home, Consumer<Answer> then) {
        Pending request = new Pending(call.endpoint, then);
        pending.add(request);
        if (closed) {
            return;
        }
        try {
            pools.computeIfAbsent(call.endpoint, endpoint -> newPool()).execute(() -> {
                try {
                    Answer answer = post.apply(call, request.socket);
                    home.execute(() -> request.settle(answer));
                } finally {
                    request.hangUp();
                }
            });
        } catch (RejectedExecutionException | OutOfMemoryError e) {
            // A process at its limit of threads may be below it again at the next attempt.
            Failure failure = Failure.unreachable("no thread is free to ask " + call.endpoint);
            home.execute(() -> request.settle(new Answer(failure)));
        }
    }

    /** Cuts off and fails each request that is over its limit at this {@code nanoTime}. */
    void expire(long now) {
        for (Pending first = pending.peek(); first != null; first = pending.peek()) {
            if (first.then != null && now - first.started < LIMIT) {
                return;
            }
            pending.remove();
            first.hangUp();
            if (first.then != null) {
                first.settle(new Answer(Failure.unreachable(
                        "no answer from " + first.endpoint + " within " + Times.format(LIMIT))));
            }
        }
    }

    /** Cuts off every request, and starts no more. Any thread may call it. */
    void close() {
        closed = true;
        pending.forEach(Pending::hangUp);
        pools.values().forEach(ExecutorService::shutdown);
    }

    private static ExecutorService newPool() {
        return new ThreadPoolExecutor(0, MAX_THREADS, 30, TimeUnit.SECONDS,
                new SynchronousQueue<>(), work -> AgentThread.daemon(work, "flakelease-http"));
    }
}
