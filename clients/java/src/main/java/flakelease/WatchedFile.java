package flakelease;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * A value that is built from a file, and built again when the file is replaced.
 *
 * <p>Whoever uses the value looks at the file if a second has passed since the last look. Contents
 * are compared, not times, so it works however the file is replaced: in place, by rename, or
 * through the links of a Kubernetes secret. While the file is broken, the last good value stays.
 */
final class WatchedFile<T> implements Supplier<T> {
    private static final long LOOK_EVERY = Times.SECOND;
    /** Several times the size of a system's whole CA bundle. */
    private static final int MAX_BYTES = 4 << 20;

    private final String what;
    private final Path path;
    /** It throws {@link IllegalArgumentException} for text that it cannot use. */
    private final Function<String, T> build;
    /** False for a pipe, which can be read only once. */
    private final boolean isRegular;
    /** It is held to look, and guards the three fields below. */
    private final Lock lock = new ReentrantLock();
    private long lookedAt = System.nanoTime();
    private String seenText;
    private String seenError;
    private volatile T value;

    /** Throws {@link ConnectException} if the file cannot be used now. */
    WatchedFile(String what, Path path, Function<String, T> build) {
        this.what = what;
        this.path = path;
        this.build = build;
        isRegular = Files.isRegularFile(path);
        try {
            seenText = read();
            value = build.apply(seenText);
        } catch (IOException | IllegalArgumentException e) {
            throw ConnectException.setup(complaint(e), e);
        }
    }

    @Override
    public T get() {
        if (isRegular && lock.tryLock()) {
            try {
                if (System.nanoTime() - lookedAt >= LOOK_EVERY) {
                    lookedAt = System.nanoTime();
                    look();
                }
            } finally {
                lock.unlock();
            }
        }
        return value;
    }

    private void look() {
        try {
            String text = read();
            if (!text.equals(seenText)) {
                value = build.apply(text);
                seenText = text;
                Log.info("reloaded the " + what + " " + path);
            }
            seenError = null;
        } catch (IOException | IllegalArgumentException e) {
            String error = complaint(e);
            if (!error.equals(seenError)) {
                Log.warn(error + "; the previous contents stay in use");
            }
            seenError = error;
        }
    }

    /** The text, from UTF-8 or the UTF-16 that PowerShell writes, with no byte order mark. */
    private String read() throws IOException {
        try (InputStream in = Files.newInputStream(path)) {
            byte[] bytes = in.readNBytes(MAX_BYTES + 1);
            if (bytes.length > MAX_BYTES) {
                throw new IllegalArgumentException("it is over 4 MiB");
            }
            boolean isWide = bytes.length > 1 && bytes[0] == (byte) 0xff && bytes[1] == (byte) 0xfe;
            return new String(bytes, isWide ? UTF_16 : UTF_8).replaceFirst("^\\uFEFF", "");
        }
    }

    private String complaint(Exception e) {
        String cause = e instanceof IOException ? e.toString() : e.getMessage();
        return "cannot use the " + what + " " + path + ": "
                + (e instanceof NoSuchFileException ? "there is no such file" : cause);
    }
}
