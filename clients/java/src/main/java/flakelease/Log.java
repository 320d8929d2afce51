package flakelease;

import java.lang.System.Logger.Level;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The library's one logger, {@code flakelease}. A handler may block, so only a thread of its own
 * calls it. That thread ends when it has nothing to write.
 */
final class Log {
    /** During an outage, each kind of request warns at most this often. */
    static final long BETWEEN_WARNINGS = 60 * Times.SECOND;
    static final int MAX_WAITING = 1024;

    private static final long FLUSH_LIMIT = 250 * Times.MILLISECOND;
    private static final BlockingQueue<Runnable> WAITING = new LinkedBlockingQueue<>(MAX_WAITING);
    private static final ThreadPoolExecutor WRITER = new ThreadPoolExecutor(1, 1, 1,
            TimeUnit.SECONDS, WAITING, work -> AgentThread.daemon(work, "flakelease-log"));
    private static final AtomicLong DROPPED = new AtomicLong();

    static {
        WRITER.allowCoreThreadTimeOut(true);
    }

    private Log() {
    }

    static void debug(String message) {
        // These must not crowd out the lines that say who had which workers.
        if (WAITING.size() < MAX_WAITING / 2) {
            log(Level.DEBUG, message);
        }
    }

    static void info(String message) {
        log(Level.INFO, message);
    }

    static void warn(String message) {
        log(Level.WARNING, message);
    }

    /** Unlike the others it lets an {@link OutOfMemoryError} out, so the caller can try again. */
    static void error(String message, Throwable cause) {
        enqueue(Level.ERROR, message, cause);
    }

    /** Gives the lines so far a moment to be written, since the JVM may be about to exit. */
    static void flush() {
        try {
            CountDownLatch written = new CountDownLatch(1);
            WRITER.execute(written::countDown);
            written.await(FLUSH_LIMIT, TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        } catch (RejectedExecutionException | OutOfMemoryError ignored) {
            // The writer is stuck or cannot start, so waiting would not help.
        }
    }

    private static void log(Level level, String message) {
        try {
            enqueue(level, message, null);
        } catch (OutOfMemoryError e) {
            DROPPED.incrementAndGet();
        }
    }

    private static void enqueue(Level level, String message, Throwable cause) {
        try {
            WRITER.execute(() -> write(level, message, cause));
        } catch (RejectedExecutionException e) {
            DROPPED.incrementAndGet();
        }
    }

    private static void write(Level level, String message, Throwable cause) {
        try {
            System.Logger logger = System.getLogger("flakelease");
            logger.log(level, message, cause);
            long dropped = DROPPED.getAndSet(0);
            if (dropped > 0) {
                logger.log(Level.WARNING, "the log fell behind, and lost " + dropped + " lines");
            }
        } catch (RuntimeException ignored) {
            // The handler is broken, so there is nobody to tell.
        }
    }
}
