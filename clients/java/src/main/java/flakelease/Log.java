package flakelease;

import java.lang.System.Logger.Level;

/** The library's one logger, {@code flakelease}. */
final class Log {
    /** During an outage, each kind of request warns at most this often. */
    static final long BETWEEN_WARNINGS = 60 * Times.SECOND;

    private static final System.Logger LOGGER = System.getLogger("flakelease");

    private Log() {
    }

    static void debug(String message) {
        log(Level.DEBUG, message, null);
    }

    static void info(String message) {
        log(Level.INFO, message, null);
    }

    static void warn(String message) {
        log(Level.WARNING, message, null);
    }

    static void log(Level level, String message, Throwable cause) {
        try {
            LOGGER.log(level, message, cause);
        } catch (RuntimeException ignored) {
            // A broken log handler must not cost the agent its lease, and there is nobody to tell.
        }
    }
}
