package flakelease;

import java.math.BigInteger;
import java.security.NoSuchAlgorithmException;
import java.security.SecureRandom;

/**
 * Draws lease tokens from the operating system, at the moment at which each is needed.
 *
 * <p>A generator in memory would be copied with the process, and would give every copy the same
 * tokens. {@code nextBytes} is buffered or computed, so this uses {@code generateSeed}.
 */
final class SystemTokens {
    private static final int TOKEN_BYTES = 16;

    private final SecureRandom system = systemSource();

    /** 32 hex digits. It throws if the system gives no random bits. */
    String draw() {
        BigInteger bits = new BigInteger(1, system.generateSeed(TOKEN_BYTES));
        return bits.setBit(TOKEN_BYTES * Byte.SIZE).toString(16).substring(1);
    }

    /** This only spreads the timing of requests, but it also shows that tokens can be drawn. */
    long seed() {
        try {
            return new BigInteger(draw(), 16).longValue();
        } catch (RuntimeException | InternalError e) {
            throw ConnectException.setup("the system gave no random bits: " + e, e);
        }
    }

    private static SecureRandom systemSource() {
        try {
            return SecureRandom.getInstance("NativePRNGNonBlocking");
        } catch (NoSuchAlgorithmException e) {
            // As on Windows, where the default's seeds come from the system too.
            return new SecureRandom();
        }
    }
}
