package flakelease;

import flakelease.ConnectException.Reason;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;

/** A caller that waits for the agent to start. The first outcome counts. */
final class Connecting {
    /** The agent's thread knows the cause best, so it gets this long to report a timeout. */
    private static final long GRACE = 500 * Times.MILLISECOND;

    private final long started = System.nanoTime();
    private final long timeout;
    /** Null for a success. The exception is made by the caller, so that it has its stack. */
    private final CompletableFuture<Supplier<ConnectException>> outcome = new CompletableFuture<>();

    Connecting(long timeout) {
        this.timeout = timeout;
    }

    /** Nobody waits. */
    static Connecting none() {
        Connecting nobody = new Connecting(0);
        nobody.succeed();
        return nobody;
    }

    boolean isWaiting() {
        return !outcome.isDone();
    }

    /** Whether the caller has no agent to close, so that the agent must stop by itself. */
    boolean hasFailed() {
        return outcome.getNow(null) != null;
    }

    boolean isOverdue() {
        return isWaiting() && System.nanoTime() - started >= timeout;
    }

    void succeed() {
        outcome.complete(null);
    }

    void reject(Failure failure) {
        fail(Reason.REJECTED, failure.toString(), failure, null);
    }

    /** {@code lack} is what has not come. */
    void timeOut(String lack, Failure last) {
        fail(Reason.TIMED_OUT, lack + " after " + Times.format(timeout) + ": " + last, last, null);
    }

    void crash(Throwable cause) {
        fail(Reason.SETUP, "the agent's thread ended unexpectedly: " + cause, null, cause);
    }

    /**
     * Returns once the agent has started, or throws {@link ConnectException}. The arguments are for
     * {@link #timeOut}, should the agent's thread be stuck.
     */
    void await(String lack, Supplier<Failure> last) {
        try {
            outcome.get(Times.add(timeout, GRACE), TimeUnit.NANOSECONDS);
        } catch (TimeoutException e) {
            timeOut(lack, last.get());
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            fail(Reason.INTERRUPTED, "the thread was interrupted while it connected", null, e);
        } catch (ExecutionException e) {
            throw new IllegalStateException("an outcome is never exceptional", e);
        }
        if (hasFailed()) {
            throw outcome.join().get();
        }
    }

    private void fail(Reason reason, String message, Failure failure, Throwable cause) {
        outcome.complete(() -> new ConnectException(reason, message, failure, cause));
    }
}
