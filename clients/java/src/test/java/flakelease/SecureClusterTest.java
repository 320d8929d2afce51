package flakelease;

import static flakelease.Checks.PATIENCE;
import static flakelease.Checks.eventually;
import static flakelease.Checks.fails;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Against three nodes with TLS and tokens. Each test also passes with one of them dead. */
@Tag("cluster")
class SecureClusterTest {
    private static final Map<String, Binary.Server> NODES = new TreeMap<>();

    private static Path folder;
    private static Binary binary;
    private static String endpoints;

    @BeforeAll
    static void start(@TempDir Path temporary) {
        folder = temporary;
        binary = new Binary("FLAKELEASE", folder);
        binary.run("certs n1=127.0.0.1 n2=127.0.0.1 n3=127.0.0.1");
        for (String name : List.of("n1", "n2", "n3")) {
            NODES.put(name, binary.serve(name, "--ca certs/ca.pem --tokens certs/tokens"
                    + " --cert certs/" + name + ".pem --key certs/" + name + ".key"));
        }
        endpoints = NODES.values().stream().map(it -> it.address).collect(Collectors.joining(","));
        cli("cluster init --first-boot --max-ttl 10m --wait 60s");
        cli("counter create invoices");
    }

    @AfterAll
    static void stop() {
        binary.close();
    }

    private static String cli(String words) {
        return binary.run(words + " --ca certs/ca.pem --token-file certs/admin.token --endpoints "
                + endpoints);
    }

    private static AgentBuilder builder(String... first) {
        List<String> all = new ArrayList<>(List.of(first));
        all.add(endpoints);
        return Agent.builder(all).caFile(folder.resolve("certs/ca.pem")).connectTimeout(PATIENCE)
                .ttl(Duration.ofMinutes(10)).tokenFile(folder.resolve("certs/agent.token"));
    }

    private static void replace(String file, String text) throws IOException {
        Files.move(Files.writeString(folder.resolve("new"), text), folder.resolve(file),
                ATOMIC_MOVE);
    }

    @Test
    void noCallFailsWhenTheLeaderIsKilled() {
        SteppedClock clock = new SteppedClock();
        Binary.Server leader = NODES.get(Fields.parse(cli("status --json")).string("leader"));
        try (Agent agent = builder(leader.address).clock(clock).connect()) {
            Fenced first = agent.nextFenced();
            long value = agent.counter("invoices").next(PATIENCE);
            leader.kill();
            long renewals = agent.stats().renewals();
            clock.skipToRenewal();
            eventually("a renewal elsewhere", () -> {
                assertEquals(first.epoch(), agent.nextFenced().epoch());
                return agent.stats().renewals() > renewals;
            });
            long[] values = new long[1000];
            agent.counter("invoices").fill(values, PATIENCE);
            Checks.rises(value, values[0], values[999]);
            assertEquals(0, agent.stats().failedMints());
        }
    }

    @Test
    void aRotatedTokenFileIsTakenUp() throws IOException {
        String tokens = Files.readString(folder.resolve("certs/tokens"));
        replace("certs/tokens", tokens + "agent the-old-token-of-orders\n");
        replace("orders.token", "the-old-token-of-orders\n");
        SteppedClock clock = new SteppedClock();
        var builder = builder().tokenFile(folder.resolve("orders.token")).clock(clock);
        try (Agent agent = builder.counterReserve(Duration.ZERO).connectLazy()) {
            agent.nextId(PATIENCE);
            replace("certs/tokens", tokens + "agent the-new-token-of-orders\n");
            eventually("the old token is refused", () -> {
                try {
                    return agent.counter("invoices").next(PATIENCE) < 0;
                } catch (CounterException e) {
                    return e.failure().orElseThrow().is("unauthorized");
                }
            });
            replace("orders.token", "the-new-token-of-orders\n");
            long renewals = agent.stats().renewals();
            clock.skipToRenewal();
            eventually("a renewal", () -> agent.stats().renewals() > renewals);
            assertEquals(1, agent.stats().acquisitions());
        }
    }

    @Test
    void aTokenOfAnotherRoleOrNoneIsRejected() {
        var reader = builder().tokenFile(folder.resolve("certs/read.token"));
        var error = fails(ConnectException.Reason.REJECTED, reader::connect);
        assertEquals(Optional.of("forbidden"), error.failure().orElseThrow().code());
        var nobody = Agent.builder(endpoints).caFile(folder.resolve("certs/ca.pem"));
        error = fails(ConnectException.Reason.REJECTED, nobody.connectTimeout(PATIENCE)::connect);
        assertEquals(Optional.of("unauthorized"), error.failure().orElseThrow().code());
    }

    @Test
    void anotherAuthorityIsNotTrustedUntilTheCaFileHasIt() throws IOException {
        binary.run("certs --dir other");
        try (Agent agent = builder().caFile(folder.resolve("other/ca.pem")).connectLazy()) {
            eventually("advice", () -> agent.status().toString().contains("give the CA file"));
            replace("other/ca.pem", Files.readString(folder.resolve("other/ca.pem"))
                    + Files.readString(folder.resolve("certs/ca.pem")));
            assertTrue(agent.nextId(PATIENCE) > 0);
        }
    }

    @Test
    void aCertificateForAnotherAddressIsNotTrusted() {
        String flags = "--ca certs/ca.pem --cert certs/n1.pem --key certs/n1.key";
        String address = binary.serve("stray", flags, "127.0.0.2").address;
        var builder = Agent.builder(address).caFile(folder.resolve("certs/ca.pem"));
        try (Agent agent = builder.connectLazy()) {
            eventually("a refusal", () -> agent.status().toString().toLowerCase().contains("name"));
            assertEquals(Failure.Kind.UNREACHABLE,
                    agent.status().lastFailure().orElseThrow().kind());
        }
    }
}
