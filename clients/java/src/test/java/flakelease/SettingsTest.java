package flakelease;

import static flakelease.Checks.contains;
import static flakelease.Checks.fails;
import static flakelease.ConnectException.Reason.SETUP;
import static java.nio.charset.StandardCharsets.UTF_16LE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SettingsTest {
    @TempDir
    Path folder;

    @Test
    void endpointsAreReadAsPeopleTypeThem() {
        var typed = List.of(" n1, 'ids_2:1';", "https://n3/ids/ [::1] n1:7400");
        var urls =
                List.of("http://n1:7400", "http://ids_2:1", "https://n3/ids", "http://[::1]:7400");
        assertEquals(urls, Endpoints.parse(typed, false));
        assertEquals(List.of("https://n1:7400/a"), Endpoints.parse(List.of("n1/a"), true));
    }

    @Test
    void aMalformedEndpointIsRefusedAndAPasswordIsNotShown() {
        for (String text : List.of("", " , ", "n1:", "n1:x", "n1:65536", "n1:-5", "ftp://n1",
                "http://", "http:/n1", "http://:80", "''")) {
            fails(SETUP, () -> Endpoints.parse(List.of(text), false));
        }
        var error = fails(SETUP, () -> Endpoints.parse(List.of("http://me:secret@n1"), false));
        assertFalse(error.getMessage().contains("secret"));
    }

    @Test
    void aBadSettingIsNamedBeforeAnyRequestIsMade() throws IOException {
        Path empty = Files.writeString(folder.resolve("empty"), "# nothing\n");
        Path two = Files.writeString(folder.resolve("two"), "a\nb\n");
        Path broken = Files.writeString(folder.resolve("broken"),
                "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
        Map<String, UnaryOperator<AgentBuilder>> cases = Map.of(
                "is not a pool's name", it -> it.pool("../status"),
                "workers must be 1 or more", it -> it.workers(0),
                "ttl must not be negative", it -> it.ttl(Duration.ofSeconds(-1)),
                "one word of printable ASCII", it -> it.token("a\r\nb"),
                "not both", it -> it.token("a").tokenFile(empty),
                "holds no token", it -> it.tokenFile(empty),
                "several lines", it -> it.tokenFile(two),
                "no such file", it -> it.tokenFile(folder.resolve("absent")),
                "holds no PEM certificate", it -> it.caFile(empty),
                "cannot use the CA file", it -> it.caFile(broken));
        try (StubNode node = new StubNode()) {
            cases.forEach((message, setting) ->
                    contains(message, fails(SETUP, setting.apply(node.builder())::connectLazy)));
            assertEquals(List.of(), node.calls);
        }
    }

    @Test
    void aTokenFileMayHaveARoleACommentAndAnyUsualEncoding() throws IOException {
        Path file =
                Files.writeString(folder.resolve("token"), "\ufeff# ours\nagent a#b  # orders\n");
        assertEquals("a#b", new Credentials(null, "", file).token());
        Files.writeString(file, "\ufeffwide\r\n", UTF_16LE);
        assertEquals("wide", new Credentials(null, "", file).token());
    }

    @Test
    void aBrokenTokenFileLeavesTheLastGoodTokenInUse() throws IOException {
        Path file = Files.writeString(folder.resolve("token"), "old");
        Credentials credentials = new Credentials(null, "", file);
        try (LogLines log = new LogLines()) {
            Files.delete(file);
            Checks.eventually("a warning", () -> {
                assertEquals("old", credentials.token());
                return log.has("the previous contents stay in use");
            });
        }
        Files.writeString(file, "new");
        Checks.eventually("the new token", () -> credentials.token().equals("new"));
    }
}
