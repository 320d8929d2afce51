package flakelease;

import static flakelease.Checks.PATIENCE;
import static flakelease.Checks.contains;
import static flakelease.Checks.eventually;
import static flakelease.Checks.fails;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Against a cluster that was restored, and against the released binary. */
@Tag("cluster")
class HistoryTest {
    private final SteppedClock clock = new SteppedClock();

    @TempDir
    Path folder;

    @Test
    void aRestoredClusterAdoptsTheLeaseAndNoCallFails() {
        try (Binary binary = new Binary("FLAKELEASE", folder)) {
            Binary.Server lost = binary.serve("lost", "");
            Binary.Server restored = binary.serve("restored", "");
            binary.run("cluster init --first-boot --max-ttl 10m --endpoints " + lost.address);
            binary.run("backup save backup --endpoints " + lost.address);
            try (Agent agent = Agent.builder(lost.address, restored.address).clock(clock)
                    .ttl(Duration.ofMinutes(10)).connectTimeout(PATIENCE).connect()) {
                Fenced before = agent.nextFenced();
                lost.kill();
                binary.run("cluster init --restore backup --endpoints " + restored.address);
                clock.skipToRenewal();
                eventually("an adoption",
                        () -> agent.nextId() > 0 && agent.stats().adoptions() == 1);
                Fenced after = agent.nextFenced();
                Checks.rises(before.epoch(), after.epoch());
                assertEquals(before.worker(), after.worker());
                assertEquals(1, agent.stats().acquisitions());
            }
        }
    }

    @Test
    void theReleasedClusterGrantsRenewsAndReleasesButHasNoCounters() {
        try (Binary binary = new Binary("RELEASED_FLAKELEASE", folder)) {
            String address = binary.dev().address;
            AgentBuilder builder = Agent.builder(address).clock(clock).holder("java")
                    .ttl(Duration.ofSeconds(60)).connectTimeout(PATIENCE);
            String list = "lease list --json --endpoints " + address;
            try (Agent agent = builder.connect()) {
                long first = agent.nextId();
                clock.skipToRenewal();
                eventually("a renewal", () -> agent.stats().renewals() > 0);
                Checks.rises(first, agent.nextId());
                contains("\"java\"", binary.run(list));
                contains("cluster upgrade", fails(CounterException.Reason.REFUSED,
                        () -> agent.counter("invoices").next(PATIENCE)));
            }
            assertEquals(-1, binary.run(list).indexOf("\"java\""));
            fails(ConnectException.Reason.REJECTED, builder.countersOnly()::connect);
        }
    }
}
