package flakelease;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.Headers;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;

/** A server on a free loopback port that answers as a node does, or as a test tells it to. */
final class StubNode implements AutoCloseable {
    /** The answer that never comes. */
    static final String SILENCE = "";

    /** A request that has arrived. */
    static final class Call {
        final String path;
        final Headers headers;
        final Fields body;

        Call(HttpExchange exchange) throws IOException {
            path = exchange.getRequestURI().getPath();
            headers = exchange.getRequestHeaders();
            body = Fields.parse(new String(exchange.getRequestBody().readAllBytes(), UTF_8));
        }
    }

    final List<Call> calls = new CopyOnWriteArrayList<>();
    /** Gives a status, a space and a body; or {@link #SILENCE}; or null for the usual answer. */
    volatile Function<Call, String> script = call -> null;
    volatile long ttlMs = 600_000;
    private final HttpServer server;
    private final AtomicLong epoch = new AtomicLong();
    private final AtomicLong nextValue = new AtomicLong(1);

    StubNode() throws IOException {
        server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        server.createContext("/", this::serve);
        server.start();
    }

    static String refusal(int status, String code) {
        return status + " {\"error\":{\"code\":\"" + code + "\",\"message\":\"no\"}}";
    }

    String url() {
        return "http://127.0.0.1:" + server.getAddress().getPort();
    }

    AgentBuilder builder() {
        return Agent.builder(url()).connectTimeout(Checks.PATIENCE);
    }

    /** The latest call whose path ends in {@code end}, or null. */
    Call last(String end) {
        return calls.stream().filter(it -> it.path.endsWith(end)).reduce((a, b) -> b).orElse(null);
    }

    @Override
    public void close() {
        server.stop(0);
    }

    private void serve(HttpExchange exchange) throws IOException {
        Call call = new Call(exchange);
        calls.add(call);
        String scripted = script.apply(call);
        if (SILENCE.equals(scripted)) {
            return;
        }
        String[] answer = (scripted == null ? "200 " + usual(call) : scripted).split(" ", 2);
        byte[] body = answer[1].getBytes(UTF_8);
        exchange.getResponseHeaders().add("Flakelease-Stamp", "stamp");
        exchange.getResponseHeaders().add("Location", url() + "/elsewhere");
        exchange.sendResponseHeaders(Integer.parseInt(answer[0]), body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    private String usual(Call call) {
        if (call.path.endsWith("/segments")) {
            long count = call.body.unsigned("count");
            return "{\"first\":\"" + nextValue.getAndAdd(count) + "\",\"count\":" + count + "}";
        } else if (!call.body.has("now_ms")) {
            return "{\"epoch\":1,\"open\":false}";
        }
        return "{\"pool\":\"default\",\"epoch\":" + epoch.addAndGet(call.path.endsWith("s") ? 1 : 0)
                + ",\"workers\":[7],\"holder\":\"\",\"not_before_ms\":0,\"not_after_ms\":"
                + (call.body.unsigned("now_ms") + ttlMs) + ",\"ttl_ms\":" + ttlMs + ",\"layout\":"
                + "{\"fields\":\"time:41,worker:10,sequence:12\",\"tick_ms\":1,\"origin_ms\":0}}";
    }
}
