package flakelease;

import flakelease.CounterException.Reason;
import java.time.Duration;
import java.util.function.Consumer;

/** What a call does when the agent holds too few of a counter's values. */
final class ClusterRefill implements Refill {
    private final Shared shared;
    private final Consumer<CounterEntry> tellThread;

    ClusterRefill(Shared shared, Consumer<CounterEntry> tellThread) {
        this.shared = shared;
        this.tellThread = tellThread;
    }

    @Override
    public void prepare(CounterEntry entry) {
        // Each counter has at most one message on its way.
        if (!entry.isAnnounced.getAndSet(true)) {
            tellThread.accept(entry);
        }
    }

    @Override
    public void await(CounterEntry entry, int count, Wait wait) {
        entry.addDemand(count);
        try {
            long call = askForMore(entry);
            while (true) {
                Latest.Version<Outlook> news = entry.outlook.version();
                shared.registry.checkOpen();
                if (entry.stock.held() >= count) {
                    return;
                }
                long left = timeLeft(news.value, wait);
                if (left == 0 || isRefused(news.value, call, left)) {
                    throw cause(entry.name, news.value, wait.limit);
                }
                news.awaitReplacement(left);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new CounterException(Reason.INTERRUPTED,
                    "the thread was interrupted while it waited for counter \"" + entry.name + '"');
        } finally {
            entry.withdrawDemand(count);
        }
    }

    @Override
    public void ask(CounterEntry entry) {
        askForMore(entry);
        Outlook outlook = entry.outlook.get();
        if (outlook.failure != null) {
            throw cause(entry.name, outlook, 0);
        }
        throw new CounterException(Reason.EMPTY,
                "this agent holds no value of the counter just now, and has asked for more");
    }

    /** Tells the thread that a call has found too few values, and gives that call's number. */
    private long askForMore(CounterEntry entry) {
        long call = entry.countShortCall();
        prepare(entry);
        return call;
    }

    private long timeLeft(Outlook outlook, Wait wait) {
        long silence = 0;
        if (wait.countsEarlierSilence && outlook.unansweredSince != Times.NONE) {
            silence = Times.since(shared.minter.clocks.mono(), outlook.unansweredSince);
        }
        return Times.since(wait.limit, Math.max(wait.elapsed(), silence));
    }

    /** A refusal from before this call may be out of date, and a short one can be waited out. */
    private static boolean isRefused(Outlook outlook, long call, long left) {
        Failure refusal = outlook.verdict();
        return refusal != null && outlook.answeredCalls >= call
                && (refusal.retryAfterMs == Times.NONE || Times.nanos(refusal.retryAfterMs) > left);
    }

    private static CounterException cause(String name, Outlook outlook, long waited) {
        Failure failure = outlook.failure;
        if (outlook.verdict() != null) {
            return refusal(failure);
        }
        String span = Times.format(waited);
        if (failure == null && outlook.wasCutShort) {
            return new CounterException(Reason.RATE_EXCEEDED, "counter \"" + name + "\" has reached"
                    + " its line, and its rate gave too few values within " + span + ": ask for "
                    + "fewer, or see `flakelease counter show " + name + "`", null,
                    Duration.ofNanos(waited));
        }
        return new CounterException(Reason.UNAVAILABLE, "this agent has too few values of counter "
                + Json.quote(name) + ", and cannot get more: "
                + (failure == null ? "no answer within " + span : failure), failure, null);
    }

    private static CounterException refusal(Failure failure) {
        if (failure.is("unknown_counter")) {
            return new CounterException(Reason.UNKNOWN_COUNTER, failure.message(), failure, null);
        } else if (failure.is("counter_exhausted")) {
            return new CounterException(Reason.COUNTER_EXHAUSTED, failure.message(), failure, null);
        } else if (failure.is("rate_exceeded")) {
            return new CounterException(Reason.RATE_EXCEEDED, failure.message(), failure,
                    failure.retryAfter().orElse(Duration.ZERO));
        }
        return new CounterException(Reason.REFUSED, failure.toString(), failure, null);
    }
}
