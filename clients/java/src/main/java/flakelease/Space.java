package flakelease;

/**
 * The arithmetic of one lease's IDs. Pure.
 *
 * <p>A lease of {@code n} workers has {@code n} times the sequence space in each tick. A
 * <em>position</em> numbers that space in ID order, and a <em>cursor</em> is
 * {@code tick << timeShift | position}. A higher cursor is thus always a higher ID. A cursor takes
 * at most 63 bits, so the negative numbers are free for special values.
 *
 * <p>A <em>run</em> is consecutive positions in one tick. It is known by its first cursor and by
 * how many IDs its caller wants, so that minting needs no object.
 */
final class Space {
    /** The cursor before anything is minted. */
    static final long UNUSED = Long.MIN_VALUE;
    /** The cursor once nothing will be minted again. */
    static final long SEALED = -1;
    /** No tick, or no run. */
    static final long NONE = -1;

    final Layout layout;
    /** Rising, and each within the layout. */
    final int[] workers;
    /** What turns a cursor into its ID by an OR, if anything does; otherwise {@link #NONE}. */
    final long onlyWorker;
    private final int timeShift;
    private final long positionMask;
    private final long perTick;
    /** A tick starts at a position below this. */
    private final long starts;

    Space(Layout layout, int[] workers) {
        if (!fits(layout, workers)) {
            throw new IllegalStateException("the workers do not fit the layout " + layout);
        }
        this.layout = layout;
        this.workers = workers.clone();
        timeShift = layout.timeShift;
        positionMask = (1L << timeShift) - 1;
        perTick = (long) workers.length << layout.sequenceBits;
        starts = Math.max((layout.workerIsLowest ? perTick : 1L << layout.sequenceBits) / 16, 1);
        boolean isPlain = workers.length == 1 && !layout.workerIsLowest;
        onlyWorker = isPlain ? (long) workers[0] << layout.sequenceBits : NONE;
    }

    /** Whether there are any {@code workers}, in rising order and all within {@code layout}. */
    static boolean fits(Layout layout, int[] workers) {
        int last = -1;
        for (int worker : workers) {
            if (worker <= last) {
                return false;
            }
            last = worker;
        }
        return last >= 0 && last <= layout.maxWorker();
    }

    /** Spreads {@code seed} over 64 bits (the SplitMix64 finaliser). Not for secrets. */
    static long scatter(long seed) {
        long x = seed + 0x9E37_79B9_7F4A_7C15L;
        x = (x ^ x >>> 30) * 0xBF58_476D_1CE4_E5B9L;
        x = (x ^ x >>> 27) * 0x94D0_49BB_1331_11EBL;
        return x ^ x >>> 31;
    }

    /** The tick of {@code cursor}; {@link #NONE} for the special values. */
    long tickOf(long cursor) {
        return cursor < 0 ? NONE : cursor >>> timeShift;
    }

    /** The run after {@code cursor}; {@link #NONE} unless that is in {@code tick} and has room. */
    long continueTick(long cursor, long tick) {
        return cursor >= 0 && cursor >>> timeShift == tick && !endsTick(cursor) ? cursor + 1 : NONE;
    }

    /**
     * The first run of {@code tick}.
     *
     * <p>At low rates each ID is the first of its tick, and starting at 0 would put them all in one
     * shard of {@code id % shards}. So {@code random} picks a start in the first sixteenth of the
     * sequence, unless the last tick was used up, which shows that the whole of this one is needed.
     */
    long startTick(long cursor, long tick, long random) {
        boolean usedUp = cursor >= 0 && endsTick(cursor);
        return tick << timeShift | (usedUp ? 0 : unsignedRemainder(random, starts));
    }

    /** How many IDs the run from {@code first} has, for a caller that wants {@code want}. */
    int length(long first, int want) {
        return (int) Math.min(want, perTick - (first & positionMask));
    }

    int workerAt(long cursor) {
        long position = cursor & positionMask;
        return workers[(int) (layout.workerIsLowest
                ? position % workers.length : position >>> layout.sequenceBits)];
    }

    long idAt(long cursor) {
        if (onlyWorker != NONE) {
            return cursor | onlyWorker;
        }
        long position = cursor & positionMask;
        long worker = workerAt(cursor);
        long lowBits = layout.workerIsLowest
                ? position / workers.length << layout.workerBits | worker
                : worker << layout.sequenceBits | position & (1L << layout.sequenceBits) - 1;
        return cursor & ~positionMask | lowBits;
    }

    /** Writes the run that was claimed for the rest of {@code ids}, and gives its length. */
    int write(long first, long[] ids, int from) {
        int length = length(first, ids.length - from);
        for (int i = 0; i < length; i++) {
            ids[from + i] = idAt(first + i);
        }
        return length;
    }

    private boolean endsTick(long cursor) {
        return (cursor & positionMask) == perTick - 1;
    }

    /** On Java 11, {@link Long#remainderUnsigned} allocates. */
    private static long unsignedRemainder(long dividend, long divisor) {
        if ((divisor & divisor - 1) == 0) {
            return dividend & divisor - 1;
        }
        return ((dividend >>> 1) % divisor * 2 + (dividend & 1)) % divisor;
    }
}
