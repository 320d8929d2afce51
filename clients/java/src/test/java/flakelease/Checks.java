package flakelease;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.LongSupplier;
import java.util.stream.LongStream;
import org.junit.jupiter.api.function.Executable;

/** Assertions that several tests share. */
final class Checks {
    /** No test depends on speed, so every deadline is this long. */
    static final Duration PATIENCE = Duration.ofSeconds(90);

    private Checks() {
    }

    static void eventually(String what, BooleanSupplier condition) {
        long started = System.nanoTime();
        while (!condition.getAsBoolean()) {
            assertTrue(System.nanoTime() - started < PATIENCE.toNanos(), "never: " + what);
            LockSupport.parkNanos(5 * Times.MILLISECOND);
        }
    }

    static MintException fails(MintException.Reason reason, Executable call) {
        MintException error = assertThrows(MintException.class, call);
        assertEquals(reason, error.reason(), error.getMessage());
        return error;
    }

    static CounterException fails(CounterException.Reason reason, Executable call) {
        CounterException error = assertThrows(CounterException.class, call);
        assertEquals(reason, error.reason(), error.getMessage());
        return error;
    }

    static ConnectException fails(ConnectException.Reason reason, Executable call) {
        ConnectException error = assertThrows(ConnectException.class, call);
        assertEquals(reason, error.reason(), error.getMessage());
        return error;
    }

    static void contains(String part, Object whole) {
        assertTrue(whole.toString().contains(part), whole + " lacks " + part);
    }

    static void rises(long... numbers) {
        for (int i = 1; i < numbers.length; i++) {
            if (numbers[i - 1] >= numbers[i]) {
                throw new AssertionError(numbers[i] + " follows " + numbers[i - 1]);
            }
        }
    }

    /** Takes numbers on many threads, and checks that they rise in each and that none repeats. */
    static long[] race(ThreadFactory factory, int threads, int each, LongSupplier source)
            throws Exception {
        List<FutureTask<long[]>> tasks = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            tasks.add(new FutureTask<>(() -> LongStream.generate(source).limit(each).toArray()));
            factory.newThread(tasks.get(i)).start();
        }
        long[] all = new long[threads * each];
        for (int i = 0; i < threads; i++) {
            long[] own = tasks.get(i).get(PATIENCE.getSeconds(), TimeUnit.SECONDS);
            rises(own);
            System.arraycopy(own, 0, all, i * each, each);
        }
        Arrays.sort(all);
        rises(all);
        return all;
    }

    /** Interrupts {@code call} once it waits, and checks that its thread stays interrupted. */
    static void whenInterrupted(ThreadFactory factory, Runnable call) throws Exception {
        FutureTask<Boolean> task = new FutureTask<>(() -> {
            call.run();
            return Thread.currentThread().isInterrupted();
        });
        Thread thread = factory.newThread(task);
        thread.start();
        eventually("it waits", () -> task.isDone() || thread.getState().name().endsWith("WAITING"));
        thread.interrupt();
        assertTrue(task.get(PATIENCE.getSeconds(), TimeUnit.SECONDS), "the interrupt was lost");
    }
}
