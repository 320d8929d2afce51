package flakelease;

import static flakelease.Checks.PATIENCE;
import static flakelease.Checks.fails;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.concurrent.FutureTask;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** It runs on one carrier thread, so a call that waited while pinned would stop all the others. */
@Tag("java21")
class VirtualThreadTest {
    private final ThreadFactory virtual;

    VirtualThreadTest() throws ReflectiveOperationException {
        assertEquals("1", System.getProperty("jdk.virtualThreadScheduler.maxPoolSize"));
        Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
        virtual = (ThreadFactory)
                Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
    }

    @Test
    void thousandsOfVirtualThreadsShareOneAgent() throws Exception {
        try (StubNode node = new StubNode(); Agent agent = node.builder().connect()) {
            Checks.race(virtual, 2000, 50, agent::nextId);
            Checks.race(virtual, 2000, 5, () -> agent.counter("invoices").next(PATIENCE));
        }
    }

    @Test
    void noCallThatWaitsHoldsItsCarrier() throws Exception {
        try (StubNode node = new StubNode()) {
            node.script = call -> StubNode.SILENCE;
            try (Agent agent = node.builder().connectLazy()) {
                waitsUnpinned(() -> fails(ConnectException.Reason.INTERRUPTED,
                        node.builder()::connect));
                waitsUnpinned(() ->
                        fails(MintException.Reason.INTERRUPTED, () -> agent.nextId(PATIENCE)));
                waitsUnpinned(() -> fails(CounterException.Reason.INTERRUPTED,
                        () -> agent.counter("invoices").next(PATIENCE)));
            }
        }
    }

    /** The call ends only if a second virtual thread gets to run, and interrupts it. */
    private void waitsUnpinned(Runnable call) throws Exception {
        FutureTask<Void> task = new FutureTask<>(() -> {
            Checks.whenInterrupted(virtual, call);
            return null;
        });
        virtual.newThread(task).start();
        task.get(PATIENCE.getSeconds() / 2, TimeUnit.SECONDS);
    }
}
