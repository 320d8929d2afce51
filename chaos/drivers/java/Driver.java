import flakelease.Agent;
import flakelease.AgentBuilder;
import flakelease.Clock;
import flakelease.CounterException;
import flakelease.MintException;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.LongSupplier;

/** The chaos suite's driver for the Java client. docs/chaos-drivers.md has the protocol. */
public final class Driver implements Clock {
    private volatile LongSupplier wall = System::currentTimeMillis;
    private volatile Agent agent;

    private Driver() {
    }

    /** Serves requests until the input ends. */
    public static void main(String[] args) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            // The suite shows the last line.
            System.err.println(error);
            Runtime.getRuntime().halt(1);
        });
        var driver = new Driver();
        ExecutorService threads = Executors.newCachedThreadPool();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        input.lines().forEach(line -> threads.execute(() -> driver.answer(line.split(" "))));
        System.exit(0);
    }

    @Override
    public long currentTimeMillis() {
        return wall.getAsLong();
    }

    @Override
    public long nanoTime() {
        return System.nanoTime();
    }

    private void answer(String[] words) {
        var runs = new Runs();
        String status = "ok";
        try {
            carryOut(words[1], Arrays.asList(words).subList(2, words.length), runs);
        } catch (MintException halt) {
            status = halt.reason().code();
        } catch (CounterException empty) {
            status = "none";
        }
        System.out.println(words[0] + " " + status + runs);
    }

    private void carryOut(String request, List<String> args, Runs runs) {
        switch (request) {
            case "clock":
                long from = Long.parseLong(args.get(0));
                long to = Long.parseLong(args.get(1));
                long rate = Long.parseLong(args.get(2));
                wall = () -> to + (System.currentTimeMillis() - from) * rate / 1000;
                break;
            case "connect":
                agent = connect(args);
                break;
            case "next":
                runs.addEach(Integer.parseInt(args.get(0)), agent::nextId);
                break;
            case "batch":
                for (long id : agent.nextIds(Integer.parseInt(args.get(0)))) {
                    runs.add(id);
                }
                break;
            case "values":
                runs.addEach(Integer.parseInt(args.get(1)), agent.counter(args.get(0))::tryNext);
                break;
            case "close":
                agent.close();
                break;
            default:
                throw new IllegalArgumentException(request + " is no request");
        }
    }

    private Agent connect(List<String> args) {
        AgentBuilder builder = Agent.builder(args.subList(5, args.size()))
                .pool(args.get(0))
                .holder(args.get(1))
                .workers(Integer.parseInt(args.get(2)));
        long ttl = Long.parseLong(args.get(3));
        if (ttl > 0) {
            builder = builder.ttl(Duration.ofMillis(ttl));
        }
        if (args.get(4).equals("set")) {
            builder = builder.clock(this);
        }
        String caFile = System.getenv("DRIVER_CA_FILE");
        if (caFile != null) {
            builder = builder.caFile(Path.of(caFile)).tokenFile(Path.of(System.getenv("DRIVER_TOKEN_FILE")));
        }
        return builder.connectLazy();
    }

    /** Numbers in the order that they came, with consecutive ones joined. */
    private static final class Runs {
        /** It lacks the end of the last run. */
        private final StringBuilder text = new StringBuilder();
        private long last;

        void addEach(int count, LongSupplier next) {
            for (int i = 0; i < count; i++) {
                add(next.getAsLong());
            }
        }

        void add(long number) {
            if (text.length() == 0) {
                text.append(' ').append(number).append('-');
            } else if (number != last + 1) {
                text.append(last).append(' ').append(number).append('-');
            }
            last = number;
        }

        @Override
        public String toString() {
            return text.length() == 0 ? "" : text.toString() + last;
        }
    }
}
