package flakelease;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Authenticator;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.SocketTimeoutException;
import java.net.URI;
import java.security.GeneralSecurityException;
import javax.net.ssl.HostnameVerifier;
import javax.net.ssl.HttpsURLConnection;

/**
 * Sends one request, and blocks until it has ended. It follows no redirect and uses no proxy.
 *
 * <p>The JDK's newer {@code HttpClient} can neither close a connection nor, before Java 21, be
 * closed itself. Both are needed here.
 */
final class Http {
    private static final int CONNECT_TIMEOUT_MS = 3000;
    /** Long enough to hear a node say that it has no quorum. The keepers ask elsewhere sooner. */
    private static final int ANSWER_TIMEOUT_MS = 6000;
    /** Far more than any lease takes. It bounds what a server that is not ours can make us hold. */
    private static final int MAX_ANSWER_BYTES = 1 << 20;
    // These keep out the defaults, which a program may have set for its own connections.
    private static final Authenticator NO_PASSWORDS = new Authenticator() { };
    private static final HostnameVerifier NO_EXCEPTIONS = (host, session) -> false;

    /** A POST to make. */
    static final class Call {
        final String endpoint;
        private final String path;
        private final String body;
        /** The value of the evidence header, or null. */
        private final String evidence;
        private final boolean isRetry;

        Call(String endpoint, String path, String body, String evidence, boolean isRetry) {
            this.endpoint = endpoint;
            this.path = path;
            this.body = body;
            this.evidence = evidence;
            this.isRetry = isRetry;
        }
    }

    private final Credentials credentials;

    Http(Credentials credentials) {
        this.credentials = credentials;
    }

    Answer post(Call call) {
        HttpURLConnection connection = null;
        String lack = "cannot connect to ";
        try {
            connection = open(call);
            connection.connect();
            lack = "no answer from ";
            return exchange(connection, call);
        } catch (IOException | GeneralSecurityException | RuntimeException e) {
            if (connection != null) {
                connection.disconnect();
            }
            return new Answer(Failure.unreachable(lack + call.endpoint + ": " + explain(e)));
        }
    }

    private HttpURLConnection open(Call call) throws IOException, GeneralSecurityException {
        var url = URI.create(call.endpoint + call.path).toURL();
        var connection = (HttpURLConnection) url.openConnection(Proxy.NO_PROXY);
        if (connection instanceof HttpsURLConnection) {
            ((HttpsURLConnection) connection).setSSLSocketFactory(credentials.sockets());
            ((HttpsURLConnection) connection).setHostnameVerifier(NO_EXCEPTIONS);
        }
        connection.setAuthenticator(NO_PASSWORDS);
        connection.setInstanceFollowRedirects(false);
        connection.setUseCaches(false);
        connection.setConnectTimeout(CONNECT_TIMEOUT_MS);
        connection.setReadTimeout(ANSWER_TIMEOUT_MS);
        connection.setRequestMethod("POST");
        connection.setDoOutput(true);
        connection.setRequestProperty("Content-Type", "application/json");
        connection.setRequestProperty("Accept", "application/json");
        String token = credentials.token();
        if (!token.isEmpty()) {
            connection.setRequestProperty("Authorization", "Bearer " + token);
        }
        if (call.evidence != null) {
            connection.setRequestProperty("Flakelease-Evidence", call.evidence);
        }
        // A TCP balancer chooses a node once for each connection, and that node may be the trouble.
        if (call.isRetry) {
            connection.setRequestProperty("Connection", "close");
        }
        return connection;
    }

    private static Answer exchange(HttpURLConnection connection, Call call) throws IOException {
        long started = System.nanoTime();
        try (OutputStream out = connection.getOutputStream()) {
            out.write(call.body.getBytes(UTF_8));
        }
        int status = connection.getResponseCode();
        ByteArrayOutputStream body = new ByteArrayOutputStream();
        boolean isError = status >= HttpURLConnection.HTTP_BAD_REQUEST;
        InputStream in = isError ? connection.getErrorStream() : connection.getInputStream();
        if (in != null) {
            byte[] chunk = new byte[4096];
            for (int size = in.read(chunk); size >= 0; size = in.read(chunk)) {
                body.write(chunk, 0, size);
                if (body.size() > MAX_ANSWER_BYTES) {
                    connection.disconnect();
                    return new Answer(Answer.foreign(call.endpoint, "more than 1 MiB"));
                } else if (System.nanoTime() - started > Times.nanos(ANSWER_TIMEOUT_MS)) {
                    throw new SocketTimeoutException("the answer is too slow");
                }
            }
            in.close();
        }
        String stamp = connection.getHeaderField("Flakelease-Stamp");
        return new Answer(call.endpoint, status, stamp, body.toString(UTF_8));
    }

    /** The cause, and the next step after the TLS failures that people meet first. */
    private static String explain(Exception e) {
        String cause = e.getClass().getSimpleName() + ": " + e.getMessage();
        if (cause.contains("PKIX path")) {
            return cause + "; give the CA file that signed the server's certificate";
        } else if (cause.contains("nrecognized SSL message") || cause.contains("plaintext")) {
            return cause + "; the server does not speak TLS, so use http://";
        } else if (cause.contains("certificate_required")) {
            return cause + "; this is a peer port, so use the node's client port";
        }
        return cause;
    }
}
