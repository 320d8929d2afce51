import com.sun.management.ThreadMXBean;
import flakelease.Agent;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntToLongFunction;

/**
 * Times nextId under a real lease, beside the usual locked Snowflake. The two take turns in short
 * slices, and each figure is the median of its slices. The argument is the flakelease binary.
 */
final class Bench {
    private static final long MICROSECOND = 1000;
    private static final long MILLISECOND = 1_000_000;
    private static final long SLICE = 60 * MILLISECOND;
    private static final int SLICES = 15;
    private static final int BURST = 1000;
    private static final int IDS_IN_TICK = 4096;
    private static final long CAP_SLICE = 500 * MILLISECOND;
    /** A single call that takes longer than this has lost the processor, and is left out. */
    private static final long PREEMPTED = 10 * MICROSECOND;

    private static volatile long sink;

    private final ExecutorService threads = Executors.newFixedThreadPool(2);
    /** Each makes so many calls, in a loop of its own that the compiler can inline into. */
    private final IntToLongFunction ours;
    private final IntToLongFunction peer;

    private Bench(Agent agent, LockedSnowflake locked) {
        ours = calls -> {
            long last = 0;
            for (int i = 0; i < calls; i++) {
                last ^= agent.nextId();
            }
            return last;
        };
        peer = calls -> {
            long last = 0;
            for (int i = 0; i < calls; i++) {
                last ^= locked.nextId();
            }
            return last;
        };
    }

    public static void main(String[] args) throws Exception {
        Process dev = new ProcessBuilder(args[0], "dev", "--nodes", "1", "--listen", "127.0.0.1:0")
                .redirectErrorStream(true).start();
        Runtime.getRuntime().addShutdownHook(new Thread(dev::destroy));
        var out = new InputStreamReader(dev.getInputStream(), StandardCharsets.UTF_8);
        String url = new BufferedReader(out).lines().filter(line -> line.contains("endpoints"))
                .findFirst().orElseThrow().replace("endpoints", "");
        try (Agent agent = Agent.builder(url).connectTimeout(Duration.ofSeconds(60)).connect()) {
            Bench bench = new Bench(agent, new LockedSnowflake(1));
            try {
                bench.report();
            } finally {
                bench.threads.shutdown();
            }
        }
    }

    private void report() throws Exception {
        // The compiler sees every path, and both kinds of loop, before anything counts.
        for (IntToLongFunction calls : List.of(ours, peer, ours, peer)) {
            capShare(calls, 2);
            cost(calls, 1, 1, MICROSECOND);
            cost(calls, 2, BURST, MILLISECOND);
        }
        System.out.println("Java " + Runtime.version() + "\n");
        System.out.println("| case | threads | flakelease | locked Snowflake | ratio |");
        System.out.println("|---|--:|--:|--:|--:|");
        for (int count = 1; count <= 2; count++) {
            costRow("ns a call, in bursts of 1,000", count, BURST, 2 * MILLISECOND);
            costRow("ns a call, at 100,000 a second", count, 1, 10 * MICROSECOND);
            costRow("ns a call, at 10,000 a second", count, 1, 100 * MICROSECOND);
            costRow("ns a call, at 500 a second", count, 1, 2 * MILLISECOND);
            double[][] shares = new double[2][5];
            for (int slice = 0; slice < shares[0].length; slice++) {
                shares[0][slice] = capShare(ours, count);
                shares[1][slice] = capShare(peer, count);
            }
            row("% of a worker's cap, sustained", count, median(shares[0]), median(shares[1]));
        }
        System.out.printf("| bytes allocated in a million calls | 1 | %d | %d | |%n",
                allocated(ours), allocated(peer));
    }

    private void costRow(String name, int count, int calls, long period) throws Exception {
        double[][] costs = new double[2][SLICES];
        for (int slice = 0; slice < SLICES; slice++) {
            // What the timing itself costs is taken off.
            double empty = cost(peer, count, 0, period) / calls;
            costs[0][slice] = cost(ours, count, calls, period) / calls - empty;
            costs[1][slice] = cost(peer, count, calls, period) / calls - empty;
        }
        row(name, count, median(costs[0]), median(costs[1]));
    }

    /** The nanoseconds that so many calls take, if all threads start them once in each period. */
    private double cost(IntToLongFunction contestant, int count, int calls, long period)
            throws Exception {
        long start = System.nanoTime() + MILLISECOND;
        return sum(count, () -> {
            double[] times = new double[(int) (SLICE / period)];
            for (int i = 0; i < times.length; i++) {
                while (System.nanoTime() - start < i * period) {
                    Thread.onSpinWait();
                }
                long before = System.nanoTime();
                long last = contestant.applyAsLong(calls);
                times[i] = System.nanoTime() - before;
                sink = last;
            }
            // Single calls need the mean, which includes the slower first call of each tick.
            return calls > 1 ? median(times)
                    : Arrays.stream(times).filter(time -> time < PREEMPTED).average().orElseThrow();
        }) / count;
    }

    private double capShare(IntToLongFunction contestant, int count) throws Exception {
        long start = System.nanoTime();
        double ids = sum(count, () -> {
            double minted = 0;
            for (; System.nanoTime() - start < CAP_SLICE; minted += BURST) {
                sink = contestant.applyAsLong(BURST);
            }
            return minted;
        });
        // The span can touch one tick more than it is long.
        return 100 * ids / IDS_IN_TICK / ((double) (System.nanoTime() - start) / MILLISECOND + 1);
    }

    private double sum(int count, Callable<Double> work) throws Exception {
        double sum = 0;
        for (Future<Double> part : threads.invokeAll(Collections.nCopies(count, work))) {
            sum += part.get();
        }
        return sum;
    }

    private static long allocated(IntToLongFunction contestant) {
        ThreadMXBean bean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        long thread = Thread.currentThread().getId();
        long[] readings = new long[3];
        for (int i = 0; i < readings.length; i++) {
            sink = contestant.applyAsLong(i == 2 ? 1_000_000 : 0);
            readings[i] = bean.getThreadAllocatedBytes(thread);
        }
        // On Java 11 a reading itself allocates.
        return readings[2] - readings[1] - (readings[1] - readings[0]);
    }

    private static double median(double[] values) {
        Arrays.sort(values);
        return values[values.length / 2];
    }

    private static void row(String name, int count, double ours, double peer) {
        System.out.printf(Locale.ROOT, "| %s | %d | %.1f | %.1f | %.2f |%n",
                name, count, ours, peer, ours / peer);
    }
}
