package flakelease;

import java.util.Objects;

/**
 * An ID, with what a downstream store needs to refuse the writes of a holder that was replaced.
 * The store keeps the highest epoch that it has seen for each worker of a pool.
 */
public final class Fenced {
    private final long id;
    private final long epoch;
    private final int worker;

    Fenced(long id, long epoch, int worker) {
        this.id = id;
        this.epoch = epoch;
        this.worker = worker;
    }

    /** The ID. */
    public long id() {
        return id;
    }

    /** The epoch of the lease that it was minted under. Compare epochs as unsigned numbers. */
    public long epoch() {
        return epoch;
    }

    /** The worker in the ID. */
    public int worker() {
        return worker;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Fenced && id == ((Fenced) other).id
                && epoch == ((Fenced) other).epoch && worker == ((Fenced) other).worker;
    }

    @Override
    public int hashCode() {
        return Objects.hash(id, epoch, worker);
    }

    @Override
    public String toString() {
        return id + " (epoch " + Long.toUnsignedString(epoch) + ", worker " + worker + ")";
    }
}
