package flakelease;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;

/**
 * The settings of an {@link Agent}. Each is optional. The setters only refuse null: the errors that
 * they name are reasons of the {@link ConnectException} from {@link #connect}.
 */
public final class AgentBuilder {
    private static final int MAX_HOST_NAME = 64;

    private final List<String> endpoints;
    private String pool = "default";
    private String holder;
    private Integer workers;
    private Duration ttl;
    private boolean countersOnly;
    private Duration counterReserve = Duration.ofNanos(CounterKeeper.DEFAULT_RESERVE);
    private Duration connectTimeout = Duration.ofSeconds(10);
    private Duration maxBackwardStep = Duration.ofNanos(Minter.DEFAULT_BACKWARD_STEP);
    private Clock clock = Clock.system();
    private Path caFile;
    private String token = "";
    private Path tokenFile;

    AgentBuilder(List<String> endpoints) {
        this.endpoints = endpoints;
    }

    /**
     * The pool to lease from; {@code default} unless set. IDs are unique within one pool. A
     * malformed name gives {@code SETUP}, and a pool that does not exist {@code REJECTED}.
     */
    public AgentBuilder pool(String name) {
        pool = name.strip();
        return this;
    }

    /**
     * A label for people, which any number of agents may share. Unless set, it is the host's name
     * and the process ID. One that the cluster finds too long gives {@code REJECTED}.
     */
    public AgentBuilder holder(String label) {
        holder = requireNonNull(label, "label");
        return this;
    }

    /**
     * How many workers to lease; 1 unless set. Each adds the layout's sequence to every tick. A
     * count below 1 gives {@code SETUP}, and one that the pool can never grant {@code REJECTED}. If
     * too few are free, it is {@code TIMED_OUT}.
     */
    public AgentBuilder workers(int count) {
        workers = count;
        return this;
    }

    /**
     * How long a renewal lasts; unless set, 30 s or the cluster's limit, whichever is less. Minting
     * survives an outage of about two thirds of it. One outside the limits gives {@code REJECTED}.
     */
    public AgentBuilder ttl(Duration span) {
        ttl = requireNonNull(span, "span");
        return this;
    }

    /**
     * Takes no lease, for a process that needs only {@linkplain Agent#counter counters}. Connecting
     * then waits only for the cluster's first answer, and the pool, workers and TTL have no effect.
     * A cluster of format 1, which has no counters, gives {@code REJECTED}.
     */
    public AgentBuilder countersOnly() {
        countersOnly = true;
        return this;
    }

    /**
     * How long the values that the agent holds of each counter should last, at the rate at which
     * they are used; 10 minutes unless set. A shorter outage fails no call, and a restart leaves a
     * gap of about as many values. With zero it fetches only what a call waits for.
     */
    public AgentBuilder counterReserve(Duration span) {
        counterReserve = requireNonNull(span, "span");
        return this;
    }

    /** How long {@link #connect} tries for before it gives {@code TIMED_OUT}; 10 s unless set. */
    public AgentBuilder connectTimeout(Duration timeout) {
        connectTimeout = requireNonNull(timeout, "timeout");
        return this;
    }

    /** The largest backward step of the clock that minting waits out; 10 ms unless set. */
    public AgentBuilder maxBackwardStep(Duration step) {
        maxBackwardStep = requireNonNull(step, "step");
        return this;
    }

    /**
     * Replaces the system's clocks, for minting and for the timing of renewals and retries. One
     * that the cluster keeps finding too far from its own gives {@code TIMED_OUT}.
     */
    public AgentBuilder clock(Clock source) {
        clock = requireNonNull(source, "source");
        return this;
    }

    /**
     * A PEM file of the authorities to trust in place of the JVM's. A new version is taken up with
     * no restart. A file that cannot be read, or holds no certificate, gives {@code SETUP}.
     */
    public AgentBuilder caFile(Path path) {
        caFile = requireNonNull(path, "path");
        return this;
    }

    /**
     * The bearer token to show to the cluster; an empty one counts as none. It gives {@code SETUP}
     * if it is not one word of printable ASCII, or there is a token file too, and {@code REJECTED}
     * if the cluster refuses it.
     */
    public AgentBuilder token(String secret) {
        token = secret.strip();
        return this;
    }

    /**
     * A file that holds the bearer token. A new version is taken up with no restart. It fails as
     * {@link #token} does, and with {@code SETUP} if the file cannot be read.
     */
    public AgentBuilder tokenFile(Path path) {
        tokenFile = requireNonNull(path, "path");
        return this;
    }

    /**
     * Starts the agent, and waits until it can mint.
     *
     * @throws ConnectException at once for a bad setting, an unknown pool, a refused token or an
     *     interrupt. What may pass, such as a cluster that is down or a full pool, is retried until
     *     the connect timeout
     */
    public Agent connect() {
        Agent agent = start(new Connecting(span("connectTimeout", connectTimeout)));
        Log.flush();
        return agent;
    }

    /**
     * Starts the agent, and returns at once. It asks for a lease until it has one, whatever the
     * answers. Until then minting fails with {@code NO_LEASE}, and {@link Agent#status} says why.
     *
     * @throws ConnectException for a bad setting, or a file that cannot be used
     */
    public Agent connectLazy() {
        return start(Connecting.none());
    }

    private Agent start(Connecting connecting) {
        if (!Names.isName(pool)) {
            throw ConnectException.setup(Names.complaint(pool, "pool"));
        } else if (workers != null && workers < 1) {
            throw ConnectException.setup("workers must be 1 or more, and not " + workers);
        }
        Terms terms = new Terms(holder == null ? defaultHolder() : holder, workers,
                ttl == null ? null : (Long) (span("ttl", ttl) / Times.MILLISECOND));
        CounterKeeper counters = new CounterKeeper(span("counterReserve", counterReserve));
        List<String> urls = Endpoints.parse(endpoints, caFile != null);
        Http http = new Http(new Credentials(caFile, token, tokenFile));

        SystemTokens tokens = new SystemTokens();
        Leaseholder leaseholder = new Leaseholder(terms, tokens.seed());
        Minter minter = new Minter(leaseholder.generator, new Clocks(clock),
                span("maxBackwardStep", maxBackwardStep), !countersOnly);
        Shared shared = new Shared(minter, pool);

        AgentThread thread = new AgentThread(shared, new Requests(http::post), connecting);
        CounterDriver counterDriver = new CounterDriver(counters, new CounterClient(urls), thread);
        LeaseDriver leaseDriver = countersOnly ? null : new LeaseDriver(leaseholder,
                new LeaseClient(urls), tokens, thread, counters::refusedAsClone);
        thread.start(leaseDriver, counterDriver);
        Refill refill = new ClusterRefill(shared,
                entry -> thread.post(() -> counterDriver.onWanted(entry)));
        Agent agent = new Agent(shared, refill, thread::close);
        connecting.await(countersOnly ? "no answer" : "no lease",
                () -> requireNonNullElse(shared.lastFailure, Endpoints.noAnswer(urls)));
        return agent;
    }

    private static long span(String setting, Duration span) {
        if (span.isNegative()) {
            throw ConnectException.setup(setting + " must not be negative, and is " + span);
        }
        return Times.nanos(span);
    }

    private static String defaultHolder() {
        String host = hostName().strip();
        return host.substring(0, Math.min(host.length(), MAX_HOST_NAME)) + ":"
                + ProcessHandle.current().pid();
    }

    /** The JDK's own way comes last, since it asks the DNS, which can take seconds. */
    private static String hostName() {
        try {
            Path linux = Path.of("/proc/sys/kernel/hostname");
            if (Files.isReadable(linux)) {
                return String.join("", Files.readAllLines(linux));
            }
            return InetAddress.getLocalHost().getHostName();
        } catch (IOException e) {
            return "unknown";
        }
    }
}
