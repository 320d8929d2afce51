package flakelease;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** Whom the agent trusts, and how it proves who it is. Both follow their files. */
final class Credentials {
    private static final String TOKEN_RULE = "a token is one word of printable ASCII";
    private static final Pattern CERTIFICATE =
            Pattern.compile("-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----");

    /** Null with no CA file. */
    private final Supplier<SSLSocketFactory> trust;
    /** Gives an empty string if there is no token. */
    private final Supplier<String> token;
    /** It is made at the first use, since the JVM's authorities are slow to read. */
    private volatile SSLSocketFactory jvmTrust;

    /** Either file may be null. Throws {@link ConnectException} if these cannot be used. */
    Credentials(Path caFile, String fixedToken, Path tokenFile) {
        trust = caFile == null ? null : new WatchedFile<>("CA file", caFile, Credentials::trusting);
        if (!fixedToken.isEmpty() && tokenFile != null) {
            throw ConnectException.setup("give a token or a token file, not both");
        } else if (!isToken(fixedToken)) {
            throw ConnectException.setup(TOKEN_RULE);
        }
        token = tokenFile == null ? () -> fixedToken
                : new WatchedFile<>("token file", tokenFile, Credentials::tokenIn);
    }

    String token() {
        return token.get();
    }

    SSLSocketFactory sockets() throws GeneralSecurityException {
        if (trust != null) {
            return trust.get();
        }
        // Not the default of HttpsURLConnection, which programs replace with one that trusts all.
        if (jvmTrust == null) {
            jvmTrust = socketsFor(null);
        }
        return jvmTrust;
    }

    private static String tokenIn(String text) {
        List<String> lines = text.lines().map(line -> line.replaceFirst("(^|\\s)#.*", "").strip())
                .filter(line -> !line.isEmpty()).collect(Collectors.toList());
        if (lines.size() != 1) {
            throw new IllegalArgumentException(lines.isEmpty()
                    ? "it holds no token" : "it holds several lines; give a file with one token");
        }
        // A line cut from the server's file still has its role in front.
        String[] words = lines.get(0).split("\\s+");
        if (words.length > 2 || !isToken(words[words.length - 1])) {
            throw new IllegalArgumentException(TOKEN_RULE);
        }
        return words[words.length - 1];
    }

    private static boolean isToken(String word) {
        return word.chars().allMatch(c -> c > ' ' && c <= '~');
    }

    private static SSLSocketFactory trusting(String pem) {
        try {
            KeyStore authorities = KeyStore.getInstance(KeyStore.getDefaultType());
            authorities.load(null, null);
            CertificateFactory reader = CertificateFactory.getInstance("X.509");
            for (Matcher block = CERTIFICATE.matcher(pem); block.find();) {
                var bytes = new ByteArrayInputStream(block.group().getBytes(US_ASCII));
                String alias = "ca" + authorities.size();
                authorities.setCertificateEntry(alias, reader.generateCertificate(bytes));
            }
            if (authorities.size() == 0) {
                throw new IllegalArgumentException("it holds no PEM certificate");
            }
            return socketsFor(authorities);
        } catch (GeneralSecurityException | IOException e) {
            throw new IllegalArgumentException(e.getMessage(), e);
        }
    }

    /** With null, it trusts the JVM's authorities. */
    private static SSLSocketFactory socketsFor(KeyStore authorities)
            throws GeneralSecurityException {
        var managers = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        managers.init(authorities);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, managers.getTrustManagers(), null);
        return context.getSocketFactory();
    }
}
