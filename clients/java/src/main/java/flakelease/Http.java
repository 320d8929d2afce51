package flakelease;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.net.URL;
import java.security.GeneralSecurityException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;

/**
 * Sends one request, once, on a connection of its own, and blocks until it has ended.
 *
 * <p>The JDK's clients will not do. {@code HttpURLConnection} resends a POST by itself, takes the
 * program's cookies, and cannot always be cut off. {@code HttpClient} can neither close a
 * connection nor, before Java 21, be closed itself.
 */
final class Http {
    private static final int CONNECT_TIMEOUT_MS = 3000;

    /** A POST to make. */
    static final class Call {
        final String endpoint;
        private final String path;
        private final String body;
        /** The value of the evidence header, or null. */
        private final String evidence;

        Call(String endpoint, String path, String body, String evidence) {
            this.endpoint = endpoint;
            this.path = path;
            this.body = body;
            this.evidence = evidence;
        }
    }

    private final Credentials credentials;

    Http(Credentials credentials) {
        this.credentials = credentials;
    }

    /** {@code socket} is new. The caller closes it, which cuts the request off at any stage. */
    Answer post(Call call, Socket socket) {
        String lack = "cannot connect to ";
        try {
            URL url = URI.create(URI.create(call.endpoint + call.path).toASCIIString()).toURL();
            Socket wire = connect(url, socket);
            lack = "no answer from ";
            byte[] body = call.body.getBytes(UTF_8);
            OutputStream out = wire.getOutputStream();
            out.write(head(url, call, body.length).getBytes(ISO_8859_1));
            out.write(body);
            out.flush();
            return HttpReader.read(call.endpoint, wire.getInputStream());
        } catch (IOException | GeneralSecurityException | RuntimeException e) {
            return new Answer(Failure.unreachable(lack + call.endpoint + ": " + explain(e)));
        }
    }

    private Socket connect(URL url, Socket socket) throws IOException, GeneralSecurityException {
        String host = url.getHost().replaceAll("^\\[|]$", "");
        int port = url.getPort() < 0 ? url.getDefaultPort() : url.getPort();
        socket.connect(new InetSocketAddress(host, port), CONNECT_TIMEOUT_MS);
        socket.setTcpNoDelay(true);
        if (url.getProtocol().equals("http")) {
            return socket;
        }
        SSLSocket tls = (SSLSocket) credentials.sockets().createSocket(socket, host, port, true);
        SSLParameters settings = tls.getSSLParameters();
        // Without this, a certificate for any name would pass.
        settings.setEndpointIdentificationAlgorithm("HTTPS");
        tls.setSSLParameters(settings);
        tls.startHandshake();
        return tls;
    }

    private String head(URL url, Call call, int length) {
        String token = credentials.token();
        return "POST " + url.getFile() + " HTTP/1.1\r\nHost: " + url.getAuthority() + "\r\n"
                + "Content-Type: application/json\r\nAccept: application/json\r\n"
                + "User-Agent: flakelease-java\r\nConnection: close\r\n"
                + (token.isEmpty() ? "" : "Authorization: Bearer " + token + "\r\n")
                + (call.evidence == null ? "" : "Flakelease-Evidence: " + call.evidence + "\r\n")
                + "Content-Length: " + length + "\r\n\r\n";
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
