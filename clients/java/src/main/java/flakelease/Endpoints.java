package flakelease;

import java.net.MalformedURLException;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.URL;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** The addresses of servers, read as people type them. Each becomes a URL with no final slash. */
final class Endpoints {
    /** The port of a coordinator, for an address that has neither a scheme nor a port. */
    private static final int DEFAULT_PORT = 7400;
    private static final int MAX_PORT = 65_535;

    private Endpoints() {
    }

    /** Reads items that may each hold several addresses, and drops the repeats. */
    static List<String> parse(List<String> items, boolean tls) {
        Set<String> urls = new LinkedHashSet<>();
        for (String part : String.join(",", items).split("(?U)[,;\\s]+")) {
            if (!part.isEmpty()) {
                urls.add(parseOne(part.replaceAll("^[\"']+|[\"']+$", ""), tls));
            }
        }
        if (urls.isEmpty()) {
            throw ConnectException.setup("no endpoint is given; name one like 127.0.0.1:7400");
        }
        return List.copyOf(urls);
    }

    /** The cause to give when no request has ended yet. */
    static Failure noAnswer(List<String> endpoints) {
        return Failure.unreachable("no answer from " + String.join(", ", endpoints)
                + "; check that the cluster is up");
    }

    private static String parseOne(String text, boolean tls) {
        if (text.chars().anyMatch(c -> c == '@' || c == '?' || c == '#')) {
            // Not quoted, since these parts are where people put passwords.
            throw ConnectException.setup("an endpoint takes no user, password, query or fragment; "
                    + "give a token separately");
        }
        URL url;
        try {
            // A URL takes host names with underscores, as containers have them, and a URI does not.
            url = new URI(text.contains("://") ? text : complete(text, tls)).toURL();
        } catch (URISyntaxException | MalformedURLException | IllegalArgumentException e) {
            throw bad(text, e.getMessage());
        }
        if (!url.getProtocol().equals("http") && !url.getProtocol().equals("https")) {
            throw bad(text, "the scheme must be http or https");
        } else if (url.getHost().isEmpty() || url.getPort() > MAX_PORT) {
            throw bad(text, "it needs a host, and a port of at most " + MAX_PORT);
        }
        return url.toString().replaceAll("/+$", "");
    }

    private static String complete(String text, boolean tls) {
        String host = text.split("/", -1)[0];
        if (host.endsWith(":")) {
            throw bad(text, "a port or `//` must follow the colon");
        }
        String port = host.contains(":") && !host.endsWith("]") ? "" : ":" + DEFAULT_PORT;
        return (tls ? "https://" : "http://") + host + port + text.substring(host.length());
    }

    private static ConnectException bad(String text, String cause) {
        return ConnectException.setup(Json.quote(text) + " is not an endpoint: " + cause
                + "; write it like http://127.0.0.1:7400");
    }
}
