package flakelease;

import java.time.Duration;
import java.time.Instant;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * How an ID's bits are divided between time, worker and sequence. Time is the highest field.
 *
 * <pre>{@code
 * Layout.TWITTER.parse("1050118621198921728").time();  // 2018-10-10T20:19:24.211Z
 * }</pre>
 */
public final class Layout {
    /** Time 41, worker 10, sequence 12; 1 ms ticks from November 2010. */
    public static final Layout TWITTER = new Layout(41, 10, 12, false, 1, 1_288_834_974_657L);
    /** Time 42, worker 10, sequence 12; 1 ms ticks from 2015. */
    public static final Layout DISCORD = new Layout(42, 10, 12, false, 1, 1_420_070_400_000L);
    /** Time 41, worker 13, sequence 10; 1 ms ticks from August 2011. */
    public static final Layout INSTAGRAM = new Layout(41, 13, 10, false, 1, 1_314_220_021_721L);
    /** Time 39, sequence 8, worker 16; 10 ms ticks from September 2014. */
    public static final Layout SONYFLAKE = new Layout(39, 16, 8, true, 10, 1_409_529_600_000L);
    /** Time 41, worker 5, sequence 7; 1 ms ticks from 2026. Its IDs fit a JavaScript number. */
    public static final Layout JS53 = new Layout(41, 5, 7, false, 1, 1_767_225_600_000L);

    private static final Map<String, Layout> PRESETS = Map.of("twitter", TWITTER,
            "discord", DISCORD, "instagram", INSTAGRAM, "sonyflake", SONYFLAKE, "js53", JS53);
    private static final Pattern FIELDS = Pattern.compile(
            "time:(\\d{1,3}),(worker|sequence):(\\d{1,3}),(?!\\2)(?:worker|sequence):(\\d{1,3})");
    /** The JDK would also read the digits of other scripts. */
    private static final Pattern DECIMAL = Pattern.compile("[+-]?[0-9]++");
    private static final int MAX_FIELD_BITS = 31;
    private static final long MAX_TICK_MS = 10_000;

    final int workerBits;
    final int sequenceBits;
    final boolean workerIsLowest;
    final long tickMs;
    final long originMs;
    /** How many bits lie below the time field. */
    final int timeShift;
    /** The first tick that does not fit. The top bit stays clear, so that no ID is negative. */
    final long endTick;
    private final int timeBits;

    private Layout(int timeBits, int workerBits, int sequenceBits, boolean workerIsLowest,
            long tickMs, long originMs) {
        this.timeBits = timeBits;
        this.workerBits = workerBits;
        this.sequenceBits = sequenceBits;
        this.workerIsLowest = workerIsLowest;
        this.tickMs = tickMs;
        this.originMs = originMs;
        timeShift = workerBits + sequenceBits;
        endTick = 1L << Math.min(timeBits, 63 - timeShift);
    }

    /**
     * A preset: {@code twitter}, {@code discord}, {@code instagram}, {@code sonyflake} or
     * {@code js53}.
     *
     * @throws IllegalArgumentException if no preset has this name
     */
    public static Layout of(String name) {
        Layout preset = PRESETS.get(name.strip().toLowerCase(Locale.ROOT));
        require(preset != null, "unknown layout " + Json.quote(name) + ": use twitter, discord, "
                + "instagram, sonyflake or js53, or give fields with their tick and origin");
        return preset;
    }

    /**
     * A layout with a tick and an origin of its own.
     *
     * @param fields a preset's name, or fields such as {@code time:41,worker:6,sequence:16}
     * @param tick whole milliseconds, from 1 ms to 10 s
     * @param origin the instant of tick 0, in whole milliseconds
     * @throws IllegalArgumentException if these cannot make a 64-bit ID
     */
    public static Layout of(String fields, Duration tick, Instant origin) {
        long nanos = Times.nanos(tick);
        require(nanos % Times.MILLISECOND == 0, tickRule(tick));
        require(!origin.isBefore(Instant.EPOCH) && origin.getNano() % Times.MILLISECOND == 0,
                "an origin must be whole milliseconds from 1970 on, and not " + origin);
        return of(fields, nanos / Times.MILLISECOND, millis(origin));
    }

    static Layout of(String fields, long tickMs, long originMs) {
        String spec = fields.contains(":") ? fields : of(fields).fields();
        Matcher parts = FIELDS.matcher(
                spec.strip().toLowerCase(Locale.ROOT).replaceAll("\\s*([:,])\\s*", "$1"));
        require(parts.matches(), "impossible layout: it needs time first, then worker and "
                + "sequence in either order, as in time:41,worker:6,sequence:16");
        boolean workerIsLowest = parts.group(2).equals("sequence");
        int time = Integer.parseInt(parts.group(1));
        int worker = Integer.parseInt(parts.group(workerIsLowest ? 4 : 3));
        int sequence = Integer.parseInt(parts.group(workerIsLowest ? 3 : 4));
        int total = time + worker + sequence;
        require(total <= Long.SIZE,
                "impossible layout: its fields add up to " + total + " bits, and an ID has 64");
        require(time >= 2 && sequence >= 1,
                "impossible layout: it needs at least 2 bits of time and 1 of sequence");
        require(Math.max(worker, sequence) <= MAX_FIELD_BITS,
                "impossible layout: the worker and the sequence can have at most 31 bits each");
        require(tickMs >= 1 && tickMs <= MAX_TICK_MS, tickRule(Duration.ofMillis(tickMs)));
        Layout layout = new Layout(time, worker, sequence, workerIsLowest, tickMs, originMs);
        // This keeps every conversion between ticks and instants free of overflow.
        require(layout.endTick <= (Long.MAX_VALUE - originMs) / tickMs,
                "impossible layout: its time field runs past the year 292,000,000");
        return layout;
    }

    /** The name of the preset that equals this layout, if one does. */
    public Optional<String> name() {
        return PRESETS.keySet().stream().filter(name -> equals(PRESETS.get(name))).findAny();
    }

    /** The fields and their widths, highest first: {@code time:41,worker:10,sequence:12}. */
    public String fields() {
        String worker = ",worker:" + workerBits;
        String sequence = ",sequence:" + sequenceBits;
        return "time:" + timeBits + (workerIsLowest ? sequence + worker : worker + sequence);
    }

    /** The length of one tick. */
    public Duration tick() {
        return Duration.ofMillis(tickMs);
    }

    /** The instant at which tick 0 starts. */
    public Instant origin() {
        return Instant.ofEpochMilli(originMs);
    }

    /** The instant at which the time field runs out. */
    public Instant end() {
        return Instant.ofEpochMilli(timeOf(endTick));
    }

    /** The highest worker. */
    public int maxWorker() {
        return (int) ((1L << workerBits) - 1);
    }

    /**
     * Takes an ID apart.
     *
     * @throws IllegalArgumentException if it is negative, or has more bits than this layout
     */
    public IdParts decode(long id) {
        long tick = id >>> timeShift;
        if (id < 0) {
            throw outOfRange(Long.toString(id));
        } else if (tick >= endTick) {
            throw new IllegalArgumentException(id + " has too many bits for the layout " + this);
        }
        long worker = id >>> (workerIsLowest ? 0 : sequenceBits) & maxWorker();
        long sequence = id >>> (workerIsLowest ? workerBits : 0) & (1L << sequenceBits) - 1;
        return new IdParts(id, Instant.ofEpochMilli(timeOf(tick)), (int) worker, (int) sequence);
    }

    /**
     * Takes apart an ID that is written in decimal.
     *
     * @throws IllegalArgumentException if the text is not an ID of this layout
     */
    public IdParts parse(String id) {
        if (!DECIMAL.matcher(id).matches()) {
            throw new IllegalArgumentException(
                    Json.quote(id) + " is not a Snowflake ID: expected decimal digits");
        }
        try {
            return decode(Long.parseLong(id));
        } catch (NumberFormatException e) {
            throw outOfRange(id);
        }
    }

    /**
     * The lowest ID of the tick that {@code time} falls in, for queries such as {@code id >= ?}.
     * Before the origin it is 0, and from {@link #end} on it is {@link Long#MAX_VALUE}.
     */
    public long minIdAt(Instant time) {
        long tick = roundDown(millis(time));
        return tick == endTick ? Long.MAX_VALUE : tick << timeShift;
    }

    /** The whole ticks from the origin to {@code wall}, with no upper limit; -1 before it. */
    long ticksAt(long wall) {
        long elapsed = wall - originMs;
        if (elapsed < 0) {
            return -1;
        }
        return tickMs == 1 ? elapsed : elapsed / tickMs;
    }

    /** The last tick edge at or before {@code wall}, held between 0 and {@link #endTick}. */
    long roundDown(long wall) {
        return Times.clamp(ticksAt(wall), 0, endTick);
    }

    /** The first tick edge at or after {@code wall}, held between 0 and {@link #endTick}. */
    long roundUp(long wall) {
        return Math.min(ticksAt(wall - 1) + 1, endTick);
    }

    /** The instant at which {@code tick} starts. */
    long timeOf(long tick) {
        return originMs + tick * tickMs;
    }

    @Override
    public boolean equals(Object other) {
        if (!(other instanceof Layout)) {
            return false;
        }
        Layout that = (Layout) other;
        return fields().equals(that.fields()) && tickMs == that.tickMs && originMs == that.originMs;
    }

    @Override
    public int hashCode() {
        return Objects.hash(fields(), tickMs, originMs);
    }

    @Override
    public String toString() {
        return name().orElseGet(() -> fields() + " (tick " + Times.format(Times.nanos(tickMs))
                + ", origin " + origin() + ")");
    }

    private static long millis(Instant time) {
        if (time.isBefore(Instant.EPOCH)) {
            return 0;
        }
        boolean fits = time.getEpochSecond() < Long.MAX_VALUE / 1000;
        return fits ? time.toEpochMilli() : Long.MAX_VALUE;
    }

    private static IllegalArgumentException outOfRange(String id) {
        return new IllegalArgumentException(
                id + " is not a Snowflake ID: IDs run from 0 to " + Long.MAX_VALUE);
    }

    private static String tickRule(Duration tick) {
        return "a tick must be whole milliseconds, from 1ms to 10s, and not " + tick;
    }

    private static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalArgumentException(otherwise);
        }
    }
}
