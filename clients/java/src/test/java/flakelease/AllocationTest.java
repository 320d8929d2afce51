package flakelease;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.time.Instant;
import java.util.function.LongSupplier;
import org.junit.jupiter.api.Test;

class AllocationTest {
    private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

    @Test
    void mintingAllocatesNothingEvenWhenItWaitsForTheNextTick() {
        Layout small =
                Layout.of("time:41,sequence:4,worker:3", Duration.ofMillis(1), Instant.EPOCH);
        for (Layout layout : new Layout[] {Layout.TWITTER, small}) {
            Agent agent = new FakeLease(layout, Clock.system()).agent();
            long[] batch = new long[3];
            allocatesNothing(agent::nextId);
            allocatesNothing(() -> {
                agent.fill(batch);
                return batch[0];
            });
        }
    }

    @Test
    void aValueInHandAllocatesNothing() {
        CounterEntry entry = new CounterEntry("invoices");
        entry.stock.add(1, 1_000_000);
        allocatesNothing(new Counter(entry, null, null)::next);
    }

    /**
     * The JVM allocates on a thread when it loads or compiles code there, so the best of a few
     * rounds counts. A round spans many ticks of the small layout.
     */
    private static void allocatesNothing(LongSupplier call) {
        long least = Long.MAX_VALUE;
        for (int round = 0; round < 20 && least > 0; round++) {
            least = Math.min(least, allocated(call, 500) - allocated(call, 0));
        }
        assertEquals(0, least);
    }

    private static long allocated(LongSupplier call, int times) {
        long thread = Thread.currentThread().getId();
        long before = THREADS.getThreadAllocatedBytes(thread);
        for (int i = 0; i < times; i++) {
            call.getAsLong();
        }
        return THREADS.getThreadAllocatedBytes(thread) - before;
    }
}
