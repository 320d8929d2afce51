package flakelease;

/** A reading of both clocks. */
final class Now {
    /** The time of day, in Unix milliseconds. */
    final long wall;
    /** The time that never steps, in nanoseconds. */
    final long mono;

    Now(long wall, long mono) {
        this.wall = wall;
        this.mono = mono;
    }
}
