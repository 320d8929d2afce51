/** The peer: a Snowflake as Java libraries write it, with a monitor and one clock read. */
final class LockedSnowflake {
    private static final long ORIGIN = 1_288_834_974_657L;
    private static final long SEQUENCE_MASK = 4095;

    private final long worker;
    private long lastMillis;
    private long sequence;

    LockedSnowflake(long worker) {
        this.worker = worker;
    }

    synchronized long nextId() {
        long now = System.currentTimeMillis();
        if (now < lastMillis) {
            throw new IllegalStateException("the clock stepped back");
        }
        if (now == lastMillis) {
            sequence = sequence + 1 & SEQUENCE_MASK;
            while (sequence == 0 && now <= lastMillis) {
                now = System.currentTimeMillis();
            }
        } else {
            sequence = 0;
        }
        lastMillis = now;
        return now - ORIGIN << 22 | worker << 12 | sequence;
    }
}
