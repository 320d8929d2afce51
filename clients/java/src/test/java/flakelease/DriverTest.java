package flakelease;

import static flakelease.Checks.PATIENCE;
import static flakelease.Checks.contains;
import static flakelease.Checks.eventually;
import static flakelease.Checks.fails;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The agent's thread and its HTTP, against nodes that misbehave. */
class DriverTest {
    private final StubNode node;
    private final SteppedClock clock = new SteppedClock();

    DriverTest() throws IOException {
        node = new StubNode();
    }

    @AfterEach
    void noAgentOutlivesItsTest() {
        node.close();
        eventually("the agent's thread ends", () -> Thread.getAllStackTraces().keySet().stream()
                .noneMatch(thread -> thread.getName().equals("flakelease")));
    }

    @Test
    void aSilentNodeIsLeftForTheNextOnAConnectionThatIsNotKept() throws IOException {
        try (StubNode silent = new StubNode()) {
            silent.script = call -> StubNode.SILENCE;
            var builder = Agent.builder(silent.url(), node.url()).connectTimeout(PATIENCE);
            try (Agent agent = builder.connect()) {
                assertTrue(agent.counter("invoices").next(PATIENCE) > 0);
                eventually("both were asked",
                        () -> silent.last("/leases") != null && silent.last("/segments") != null);
                assertEquals(silent.last("/leases").body.get("token"),
                        node.last("/leases").body.get("token"));
                assertEquals("close", node.last("/leases").headers.getFirst("Connection"));
                silent.script = call -> null;
            }
        }
    }

    @Test
    void anAnswerThatIsNotANodesIsExplainedAndRetried() {
        Map<String, String> answers = Map.of("502 <html>", "answered with 502", "307 go",
                "answered with 307", "200 {}", "pool is missing",
                "200 " + " ".repeat(2 << 20), "more than 1 MiB");
        node.script = call -> "500 x";
        try (Agent agent = node.builder().connectLazy()) {
            answers.forEach((answer, cause) -> {
                node.script = call -> answer;
                eventually(cause, () -> agent.status().toString().contains(cause));
                fails(MintException.Reason.NO_LEASE, agent::nextId);
            });
            node.script = call -> null;
            assertTrue(agent.nextId(PATIENCE) > 0);
            assertNull(node.last("/elsewhere"), "a redirect was followed");
        }
    }

    @Test
    void connectGivesUpAtItsTimeoutWithTheCause() {
        node.script = call -> StubNode.SILENCE;
        var builder = node.builder().connectTimeout(Duration.ofMillis(50));
        var error = fails(ConnectException.Reason.TIMED_OUT, builder::connect);
        contains("no lease after 50ms: no answer from " + node.url(), error);
        contains("no answer after 50ms",
                fails(ConnectException.Reason.TIMED_OUT, builder.countersOnly()::connect));
    }

    @Test
    void anInterruptEndsConnectAndTheWaitForACounter() throws Exception {
        node.script = call -> StubNode.SILENCE;
        Checks.whenInterrupted(Thread::new,
                () -> fails(ConnectException.Reason.INTERRUPTED, node.builder()::connect));
        try (Agent agent = node.builder().countersOnly().connectLazy()) {
            Counter invoices = agent.counter("invoices");
            fails(CounterException.Reason.EMPTY, invoices::tryNext);
            Checks.whenInterrupted(Thread::new,
                    () -> fails(CounterException.Reason.INTERRUPTED,
                            () -> invoices.next(PATIENCE)));
        }
    }

    @Test
    void anInterruptedThreadStillReleasesWithTheTimeOfTheLastId() {
        Agent agent = node.builder().connect();
        Layout layout = agent.status().layout().orElseThrow();
        long time = layout.decode(agent.nextId()).time().toEpochMilli();
        Thread.currentThread().interrupt();
        agent.close();
        assertTrue(Thread.interrupted());
        assertEquals(time, node.last("/release").body.unsigned("last_used_ms"));
        fails(MintException.Reason.SHUT_DOWN, agent::nextId);
        agent.close();
    }

    @Test
    void aCloseThatIsInterruptedHasEndedMinting() throws Exception {
        Agent agent = node.builder().connect();
        node.script = call -> StubNode.SILENCE;
        Checks.whenInterrupted(Thread::new, () -> {
            agent.close();
            fails(MintException.Reason.SHUT_DOWN, agent::nextId);
        });
    }

    @Test
    void aRefusedCloneReleasesNothingAndTakesANewLease() {
        try (LogLines log = new LogLines(); Agent agent = node.builder().clock(clock).connect()) {
            node.script = call ->
                    call.path.endsWith("/renew") ? StubNode.refusal(403, "wrong_token") : null;
            Object token = node.last("/leases").body.get("token");
            long epoch = agent.nextFenced().epoch();
            clock.skipToRenewal();
            eventually("a new lease", () -> agent.status().epoch().orElse(0) > epoch);
            assertNotNull(node.last("/renew").body.get("next_token"));
            assertNotEquals(token, node.last("/leases").body.get("token"));
            String evidence = node.last("/leases").headers.getFirst("Flakelease-Evidence");
            assertEquals("{\"stamp\":\"stamp\",\"epoch\":" + epoch + "}", evidence);
            assertNull(node.last("/release"));
            eventually("the halt is logged", () -> log.has("minting halted (lease_lost)"));
            assertTrue(log.has("pool default: acquired a lease: workers 7, epoch " + epoch));
        }
    }

    @Test
    void aRefusedCloneDropsItsCountersValues() {
        // The clock moves in steps that are too small to pass for a suspend.
        ManualClock manual = new ManualClock(Instant.now());
        node.ttlMs = 3000;
        try (Agent agent = node.builder().clock(manual).connect()) {
            Counter invoices = agent.counter("invoices");
            eventually("values", () -> invoices.held() > 0);
            node.script = call -> call.path.endsWith("/renew")
                    ? StubNode.refusal(403, "wrong_token") : StubNode.refusal(503, "unavailable");
            manual.advance(Duration.ofMillis(1500));
            eventually("the drop", () -> invoices.held() == 0);
            assertEquals(Optional.of(MintException.Reason.LEASE_LOST), agent.status().halt());
        }
    }

    @Test
    void afterFiveSecondsOfSilenceACounterFailsAtOnce() {
        ManualClock manual = new ManualClock(Instant.now());
        node.script = call -> StubNode.refusal(503, "unavailable");
        try (Agent agent = node.builder().clock(manual).countersOnly().connectLazy()) {
            Counter invoices = agent.counter("invoices");
            eventually("a failure with no wait", () -> {
                manual.advance(Duration.ofMillis(50));
                // A call that would wait reports the interrupt.
                Thread.currentThread().interrupt();
                var error = assertThrows(CounterException.class, invoices::next);
                assertTrue(Thread.interrupted());
                return error.reason() == CounterException.Reason.UNAVAILABLE;
            });
            assertTrue(manual.nanoTime() >= 5 * Times.SECOND);
        }
    }

    @Test
    void ifTheThreadFailsNothingMoreIsMinted() throws InterruptedException {
        try (Agent agent = node.builder().clock(clock).connect()) {
            StatusWatch watch = agent.watch();
            clock.isBroken = true;
            assertFalse(watch.changed(PATIENCE).orElseThrow().isReady());
            clock.isBroken = false;
            fails(MintException.Reason.SHUT_DOWN, agent::nextId);
            fails(CounterException.Reason.SHUT_DOWN, agent.counter("invoices")::next);
        }
    }
}
