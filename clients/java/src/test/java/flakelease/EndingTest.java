package flakelease;

import static flakelease.Checks.PATIENCE;
import static flakelease.Checks.eventually;
import static flakelease.Checks.fails;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTimeoutPreemptively;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** An agent ends for good, whatever its thread, its clock or its logger is doing. */
class EndingTest {
    private final StubNode node;
    private final SteppedClock clock = new SteppedClock();
    private final CompletableFuture<Void> gate = new CompletableFuture<>();

    EndingTest() throws IOException {
        node = new StubNode();
    }

    @AfterEach
    void letGo() {
        gate.complete(null);
        node.close();
    }

    @Test
    void aBlockedLoggerHoldsUpNothing() {
        try (LogLines log = new LogLines()) {
            log.onLine = gate::join;
            assertTimeoutPreemptively(PATIENCE, () -> {
                Agent agent = node.builder().clock(clock).connect();
                clock.skipToRenewal();
                eventually("a renewal", () -> agent.stats().renewals() > 0);
                agent.close();
                fails(MintException.Reason.SHUT_DOWN, agent::nextId);
                assertNotNull(node.last("/release"));
            });
        }
    }

    @Test
    void linesThatFindNoRoomAreCounted() {
        try (LogLines log = new LogLines()) {
            log.onLine = gate::join;
            assertTimeoutPreemptively(PATIENCE, () -> {
                Log.info("the first");
                eventually("it blocks", () -> gate.getNumberOfDependents() > 0);
                for (int i = 0; i <= Log.MAX_WAITING; i++) {
                    Log.info("one more");
                }
            });
            gate.complete(null);
            eventually("the count", () -> log.has("the log fell behind"));
            eventually("the end", () -> {
                Log.info("the last");
                return log.has("the last");
            });
        }
    }

    @Test
    void closeEndsMintingWhileTheThreadIsStuck() {
        Agent agent = node.builder().clock(clock).connect();
        Counter invoices = agent.counter("invoices");
        invoices.next(PATIENCE);
        clock.onAgentThread = gate::join;
        eventually("it is stuck", () -> gate.getNumberOfDependents() > 0);
        assertTimeoutPreemptively(PATIENCE, agent::close);
        fails(MintException.Reason.SHUT_DOWN, agent::nextId);
        fails(CounterException.Reason.SHUT_DOWN, invoices::next);
    }

    @Test
    void connectTimesOutWhileTheThreadIsStuck() {
        clock.onAgentThread = gate::join;
        var builder = node.builder().clock(clock).connectTimeout(Duration.ofMillis(50));
        assertTimeoutPreemptively(PATIENCE,
                () -> fails(ConnectException.Reason.TIMED_OUT, builder::connect));
    }

    @Test
    void whatArrivesAfterTheSealIsNotUsed() {
        Shared shared = new Shared(new Minter(new Generator(), new Clocks(clock), 0, true), "p");
        Stock[] stock = new Stock[1];
        shared.registry.counter("invoices", entry -> {
            stock[0] = entry.stock;
            return new Counter(entry, shared, null);
        });
        shared.seal();
        long end = System.currentTimeMillis() + 600_000;
        Lease lease = new Lease(1, new int[] {7}, "", 0, end, 0, Layout.TWITTER);
        shared.minter.generator.install(lease, Long.MAX_VALUE);
        stock[0].add(1, 10);
        assertEquals(MintException.Reason.SHUT_DOWN, Halt.reason(shared.minter.tryOne()));
        assertEquals(Stock.NONE, stock[0].takeOne());
    }

    @Test
    void aThreadThatDiesOfAFullHeapHasEndedMinting(@TempDir Path folder) throws Exception {
        Path output = folder.resolve("output");
        String classes = Path.of(MutationTest.location(Agent.class).toURI())
                + System.getProperty("path.separator")
                + Path.of(MutationTest.location(FullHeap.class).toURI());
        Process child = new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(), "-Xmx12m",
                "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classes,
                FullHeap.class.getName(), node.url())
                .redirectErrorStream(true).redirectOutput(output.toFile()).start();
        try {
            assertTrue(child.waitFor(PATIENCE.getSeconds(), TimeUnit.SECONDS), "it never ends");
        } finally {
            child.destroyForcibly();
        }
        Checks.contains("ID: SHUT_DOWN, values held: 0", Files.readString(output));
        Checks.contains("the agent's thread failed", Files.readString(output));
    }
}
