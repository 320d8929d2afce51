package flakelease;

import static flakelease.Checks.PATIENCE;
import static flakelease.Checks.contains;
import static flakelease.Checks.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.net.CookieHandler;
import java.net.CookieManager;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;

/** One request: how it is sent, read and cut off. */
class HttpTest {
    private static final Http.Call CALL = new Http.Call("one", "/", "{}", null);

    @Test
    void aRequestWithEndlessHeadersIsCutOffAtItsLimit() throws IOException {
        try (ServerSocket server = listen(); Agent agent = lazy(server);
                Socket first = server.accept()) {
            dripUntilCutOff(first);
            eventually("the cause", () -> agent.status().toString().contains("within 6s"));
        }
    }

    @Test
    void noRequestOutlivesClose() throws IOException {
        try (ServerSocket server = listen()) {
            Agent agent = lazy(server);
            try (Socket first = server.accept()) {
                agent.close();
                dripUntilCutOff(first);
            }
        }
    }

    @Test
    void aRequestThatIsHungUpOnIsNotSentAgain() throws IOException {
        try (StubNode node = new StubNode(); Socket socket = new Socket()) {
            node.script = call -> {
                throw new IllegalStateException("the server closes the connection at this");
            };
            Http http = new Http(new Credentials(null, "", null));
            Answer answer = http.post(new Http.Call(node.url(), "/x", "{}", null), socket);
            contains("no answer from", text(answer));
            assertEquals(1, node.calls.size());
        }
    }

    @Test
    void theProgramsCookiesAreNotSent() throws IOException {
        CookieHandler before = CookieHandler.getDefault();
        try (StubNode node = new StubNode()) {
            CookieManager cookies = new CookieManager();
            cookies.put(URI.create(node.url()), Map.of("Set-Cookie", List.of("app=1; Path=/")));
            CookieHandler.setDefault(cookies);
            node.builder().connect().close();
            assertNull(node.last("/leases").headers.getFirst("Cookie"));
        } finally {
            CookieHandler.setDefault(before);
        }
    }

    @Test
    void aRequestWhoseThreadDiesIsAnsweredOnce() {
        Requests requests = new Requests((call, socket) -> {
            Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> { });
            throw new StackOverflowError();
        });
        List<Answer> answers = new ArrayList<>();
        requests.send(CALL, Runnable::run, answers::add);
        requests.expire(System.nanoTime() + Requests.LIMIT);
        requests.expire(System.nanoTime() + Requests.LIMIT);
        requests.close();
        assertEquals(1, answers.size());
        contains("no answer from one within 6s", text(answers.get(0)));
    }

    @Test
    void anEndpointThatHangsTakesOnlySoManyThreads() {
        Semaphore gate = new Semaphore(0);
        AtomicInteger begun = new AtomicInteger();
        Requests requests = new Requests((call, socket) -> {
            begun.incrementAndGet();
            gate.acquireUninterruptibly();
            return new Answer(Failure.unreachable("late"));
        });
        AtomicInteger answers = new AtomicInteger();
        for (int i = 0; i <= Requests.MAX_THREADS; i++) {
            requests.send(CALL, Runnable::run, answer -> answers.incrementAndGet());
        }
        assertEquals(1, answers.get());
        requests.send(new Http.Call("two", "/", "{}", null), Runnable::run, answer -> { });
        eventually("the other is asked", () -> begun.get() == Requests.MAX_THREADS + 1);
        requests.close();
        gate.release(begun.get());
    }

    @Test
    void everyFramingOfABodyIsRead() throws IOException {
        String ok = "HTTP/1.1 200 OK\r\nflakelease-stamp: s\r\n";
        String body = "{\"a\":\"b\"}";
        for (String response : List.of(ok + "content-length: 9\r\n\r\n" + body + "more",
                ok + "\r\n" + body, "HTTP/1.1 100 Continue\r\n\r\n" + ok + "\r\n" + body,
                ok + "Transfer-Encoding: chunked\r\n\r\n1;x\r\n{\r\n8\r\n\"a\":\"b\"}\r\n0\r\n")) {
            assertEquals("b", text(read(response)));
            assertEquals("s", read(response).stamp);
        }
        contains("not HTTP", text(read("SSH-2.0\r\n")));
        contains("malformed length", text(read(ok + "Content-Length: -1\r\n\r\n")));
        contains("more than 1 MiB", text(read(ok + "X: " + "x".repeat(1 << 20))));
        contains("more than 1 MiB", text(read(ok + "\r\n" + "x".repeat(1 << 20))));
        assertThrows(EOFException.class, () -> read(ok + "Content-Length: 10\r\n\r\n" + body));
    }

    private static Answer read(String response) throws IOException {
        return HttpReader.read("one", new ByteArrayInputStream(response.getBytes(UTF_8)));
    }

    private static String text(Answer answer) {
        return answer.read(fields -> fields.string("a"), Failure::message);
    }

    private static ServerSocket listen() throws IOException {
        ServerSocket server = new ServerSocket(0, 500, InetAddress.getByName("127.0.0.1"));
        server.setSoTimeout((int) PATIENCE.toMillis());
        return server;
    }

    private static Agent lazy(ServerSocket server) {
        return Agent.builder("127.0.0.1:" + server.getLocalPort()).connectLazy();
    }

    private static void dripUntilCutOff(Socket socket) {
        long started = System.nanoTime();
        assertThrows(IOException.class, () -> {
            socket.getOutputStream().write("HTTP/1.1 200 OK\r\nX: ".getBytes(UTF_8));
            while (true) {
                assertTrue(System.nanoTime() - started < PATIENCE.toNanos(), "never cut off");
                socket.getOutputStream().write('x');
                LockSupport.parkNanos(50 * Times.MILLISECOND);
            }
        });
    }
}
