package flakelease;

import static flakelease.Checks.PATIENCE;
import static flakelease.Checks.contains;
import static flakelease.Checks.eventually;
import static flakelease.Checks.fails;
import static flakelease.Checks.rises;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.sql.DriverManager;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Against `flakelease dev`. */
@Tag("cluster")
class DevClusterTest {
    private static Binary binary;
    private static String address;

    @BeforeAll
    static void start(@TempDir Path folder) {
        binary = new Binary("FLAKELEASE", folder);
        address = binary.dev().address;
    }

    @AfterAll
    static void stop() {
        binary.close();
    }

    private static AgentBuilder builder() {
        return Agent.builder(address).connectTimeout(PATIENCE);
    }

    private static String cli(String words) {
        return binary.run(words + " --endpoints " + address);
    }

    @Test
    void everyLayoutMintsOnSeveralWorkers() {
        Layout own = Layout.of("time:41,sequence:9,worker:3", Duration.ofMillis(5),
                Instant.parse("2020-01-01T00:00:00Z"));
        Map.of("twitter", Layout.TWITTER, "discord", Layout.DISCORD, "instagram", Layout.INSTAGRAM,
                "sonyflake", Layout.SONYFLAKE, "js53", Layout.JS53,
                own.fields() + " --tick 5ms --origin 2020-01-01", own
        ).forEach((flags, layout) -> {
            String pool = layout.name().orElse("own");
            cli("pool create " + pool + " --independent --layout " + flags);
            try (Agent agent = builder().pool(pool).workers(3).connect()) {
                assertEquals(Optional.of(layout), agent.status().layout());
                long[] ids = agent.nextIds(20 << layout.sequenceBits);
                rises(ids);
                eventually("each worker is used", () -> agent.status().workers().equals(
                        Arrays.stream(agent.nextIds(6 << layout.sequenceBits))
                                .mapToObj(id -> layout.decode(id).worker()).distinct().sorted()
                                .collect(Collectors.toList())));
                IdParts parts = layout.decode(ids[0]);
                Fields theirs =
                        Fields.parse(cli("inspect --json " + ids[0] + " --layout " + flags));
                assertEquals(theirs.unsigned("time_ms"), parts.time().toEpochMilli());
                assertEquals(theirs.unsigned("worker"), parts.worker());
            }
        });
    }

    @Test
    void theOnlyWorkerPassesFromAgentToAgentAtEachClose() {
        cli("pool create single --independent --range 5");
        long last = 0;
        for (int i = 0; i < 5; i++) {
            try (Agent agent = builder().pool("single").ttl(Duration.ofSeconds(60)).connect()) {
                long[] ids = agent.nextIds(100);
                rises(last, ids[0]);
                last = ids[99];
            }
            assertEquals(List.of(),
                    Fields.parse(cli("lease list --json --pool single")).list("leases"));
        }
    }

    @Test
    void aRevokedLeaseIsReplacedAndTheClusterKnowsWhoMinted() {
        SteppedClock clock = new SteppedClock();
        String label = "z\u00fcrich \"7\"";
        AgentBuilder builder = builder().holder(label).ttl(Duration.ofSeconds(60)).clock(clock);
        try (Agent agent = builder.connect()) {
            Fenced first = agent.nextFenced();
            assertEquals(label, Fields.parse(cli("whois --json " + first.id())).string("holder"));
            cli("lease revoke " + first.epoch());
            clock.skipToRenewal();
            eventually("a new lease", () -> agent.status().epoch().orElse(0) > first.epoch());
            rises(first.id(), agent.nextId(PATIENCE));
            assertEquals(1, agent.stats().halts().get(MintException.Reason.LEASE_LOST));
        }
    }

    @Test
    void whatWaitingCannotMendIsRejectedAndTheRestIsRetried() {
        var error = fails(ConnectException.Reason.REJECTED, builder().pool("absent")::connect);
        assertEquals(Optional.of("unknown_pool"), error.failure().orElseThrow().code());
        assertFalse(error.isTemporary());
        fails(ConnectException.Reason.REJECTED, builder().ttl(Duration.ofDays(9))::connect);

        SteppedClock clock = new SteppedClock();
        clock.wallOffsetMs = 3_600_000;
        try (Agent agent = builder().clock(clock).connectLazy()) {
            eventually("a refusal", () -> agent.status().toString().contains("clock_skew"));
            clock.wallOffsetMs = 0;
            assertTrue(agent.nextId(PATIENCE) > 0);
        }
    }

    @Test
    void twoAgentsShareACounter() throws Exception {
        cli("counter create invoices --start 1000");
        try (Agent one = builder().connect(); Agent other = builder().countersOnly().connect()) {
            fails(MintException.Reason.NO_WORKER, other::nextId);
            assertTrue(other.status().isReady());
            AtomicInteger turn = new AtomicInteger();
            var own = ThreadLocal.withInitial(
                    () -> (turn.getAndIncrement() % 2 == 0 ? one : other).counter("invoices"));
            long[] values = Checks.race(Thread::new, 4, 2000, () -> own.get().next(PATIENCE));
            assertTrue(values[0] >= 1000 && other.stats().segments() > 0);
            long[] batch = new long[5000];
            other.counter("invoices").fill(batch, PATIENCE);
            rises(batch);
        }
    }

    @Test
    void eachRefusalOfACounterHasItsReason() {
        cli("counter create three --max 3 --max-rate 1000/s");
        cli("counter create slow --max-rate 5/day");
        try (Agent agent = builder().countersOnly().counterReserve(Duration.ZERO).connect()) {
            contains("later", fails(CounterException.Reason.UNKNOWN_COUNTER,
                    () -> agent.counter("later").next(PATIENCE)));
            cli("counter create later --start 7");
            assertTrue(agent.counter("later").next(PATIENCE) >= 7);
            fails(CounterException.Reason.COUNTER_EXHAUSTED,
                    () -> agent.counter("three").fill(new long[4], PATIENCE));
            var error = fails(CounterException.Reason.RATE_EXCEEDED,
                    () -> agent.counter("slow").fill(new long[9], PATIENCE));
            assertTrue(error.retryAfter().orElseThrow().toMinutes() > 1);
        }
    }

    @Test
    @Tag("postgres")
    void idsAndValuesAreKeysInPostgresqlThroughJdbc() throws Exception {
        cli("counter create numbers");
        String url = System.getenv("JDBC_URL");
        assertTrue(url != null, "JDBC_URL must name a database, as `.ci/postgres --tcp` has it");
        try (Agent one = builder().connect(); Agent other = builder().connect();
                var db = DriverManager.getConnection(url); var sql = db.createStatement()) {
            db.setAutoCommit(false);
            sql.execute(binary.run("sql --layout twitter"));
            sql.execute("CREATE TEMP TABLE orders (id BIGINT PRIMARY KEY, number BIGINT UNIQUE)");
            try (var insert = db.prepareStatement("INSERT INTO orders VALUES (?, ?)")) {
                for (int i = 0; i < 10_000; i++) {
                    Agent agent = i % 2 == 0 ? one : other;
                    insert.setLong(1, agent.nextId(PATIENCE));
                    insert.setLong(2, agent.counter("numbers").next(PATIENCE));
                    insert.addBatch();
                }
                insert.executeBatch();
            }
            try (var row = sql.executeQuery("SELECT count(*), count(DISTINCT flakelease_worker(id))"
                    + ", max(id), flakelease_time(max(id)) FROM orders")) {
                row.next();
                assertEquals(List.of(10_000, 2), List.of(row.getInt(1), row.getInt(2)));
                assertEquals(Layout.TWITTER.decode(row.getLong(3)).time(),
                        row.getTimestamp(4).toInstant());
            }
            db.rollback();
        }
    }
}
