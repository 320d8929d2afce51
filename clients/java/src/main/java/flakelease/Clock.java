package flakelease;

/**
 * A source of time. Supply your own to test what happens when clocks step, drift or freeze. Any
 * thread may call it.
 */
public interface Clock {
    /** The time of day, in Unix milliseconds. It may step either way. */
    long currentTimeMillis();

    /** A time in nanoseconds that never steps back. Only differences between readings count. */
    long nanoTime();

    /** {@link System#currentTimeMillis} and {@link System#nanoTime}. */
    static Clock system() {
        return Clocks.SYSTEM;
    }
}
