package flakelease;

import java.time.Instant;
import java.util.Objects;

/** The fields of one ID, as a {@link Layout} reads them. */
public final class IdParts {
    private final long id;
    private final Instant time;
    private final int worker;
    private final int sequence;

    IdParts(long id, Instant time, int worker, int sequence) {
        this.id = id;
        this.time = time;
        this.worker = worker;
        this.sequence = sequence;
    }

    /** The whole ID. */
    public long id() {
        return id;
    }

    /** The start of the tick in which it was minted. */
    public Instant time() {
        return time;
    }

    /** The worker field. */
    public int worker() {
        return worker;
    }

    /** The sequence field. */
    public int sequence() {
        return sequence;
    }

    @Override
    public boolean equals(Object other) {
        if (!(other instanceof IdParts)) {
            return false;
        }
        IdParts that = (IdParts) other;
        return id == that.id && time.equals(that.time) && worker == that.worker
                && sequence == that.sequence;
    }

    @Override
    public int hashCode() {
        return Objects.hash(id, time, worker, sequence);
    }

    @Override
    public String toString() {
        return id + " (" + time + ", worker " + worker + ", sequence " + sequence + ")";
    }
}
