package flakelease;

/** What {@link Agent#tryFill} wrote. */
public final class Filled {
    private final int count;
    private final long epoch;

    Filled(int count, long epoch) {
        this.count = count;
        this.epoch = epoch;
    }

    /** How many IDs are at the start of the array. */
    public int count() {
        return count;
    }

    /** The epoch of the lease that they were all minted under. */
    public long epoch() {
        return epoch;
    }

    @Override
    public String toString() {
        return count + " IDs of epoch " + Long.toUnsignedString(epoch);
    }
}
