package flakelease;

import java.util.function.Supplier;

/**
 * Decides when one counter needs a segment, and of what size. Pure.
 *
 * <p>It asks when it holds less than the reserve plus what callers are waiting for, and then for a
 * fifth of the reserve more. A counter that nobody uses asks for nothing, and neither does one that
 * was refused, until it is used again.
 */
final class Supply {
    private static final long NOT_AT_REST = -1;

    private final String name;
    private final Stock stock;
    /** How long the values in hand should last. */
    private final long reserveSpan;
    private final Meter meter;
    private final Retry retry = new Retry();
    private Outlook outlook = Outlook.INITIAL;
    private long maxPerDay;
    /** The highest value that was ever put in the stock. */
    private long highest = Stock.NONE;
    /** How many were put there, less those that were dropped. */
    private long added;
    /** How many had been taken when the reserve was last topped up, or refused. */
    private long takenAtRest = NOT_AT_REST;
    /** Nothing is fetched ahead before this, since the cluster has little or nothing to give. */
    private long aheadDue;
    /** The demand's calls when the latest request was made, and when it was last seen. */
    private long callsAtRequest;
    private long calls;
    /** How many values had been taken when the latest request was made. */
    private long takenAtRequest;

    Supply(long now, String name, Stock stock, long reserveSpan) {
        this.name = name;
        this.stock = stock;
        this.reserveSpan = reserveSpan;
        meter = new Meter(now);
        aheadDue = now;
    }

    Outlook outlook() {
        return outlook;
    }

    /** Whether it has only ever failed, as a misspelt name does. */
    boolean isUseless() {
        return highest == Stock.NONE && outlook.failure != null;
    }

    /** When a request that is needed now may be made. */
    long due() {
        return retry.due();
    }

    /** The request to make now as number {@code serial}, or null. */
    CounterRequest poll(long now, long serial, String stamp, Supplier<Demand> callers) {
        // In this order, since a caller withdraws its demand before it takes its values.
        long held = stock.held();
        Demand demand = callers.get();
        long taken = Times.since(added, held);
        long reserve = meter.reserve(now, taken, reserveSpan, maxPerDay);
        calls = demand.calls;
        boolean isAwaited = held < demand.values || held == 0 && calls > outlook.answeredCalls;
        boolean runsLow = held < reserve && takenAtRest != taken && now >= aheadDue;
        // A request is repeated until it is answered, so that callers learn when an outage ends.
        if (now < retry.due() || !(isAwaited || runsLow || retry.isUnderWay())) {
            return null;
        }
        retry.sent(now, serial);
        callsAtRequest = calls;
        takenAtRequest = taken;
        if (outlook.unansweredSince == Times.NONE) {
            outlook = outlook.withSilenceSince(now);
        }
        long wanted = Times.since(Times.add(demand.values, reserve + (reserve + 4) / 5), held);
        long count = Times.clamp(wanted, 1, CounterRequest.MAX_COUNT);
        long needed = demand.isOneCall ? Times.since(demand.values, held) : 0;
        return new CounterRequest(serial, stamp, name, count, highest, needed);
    }

    /** Whether {@code segment} lies above every earlier one. One that was overtaken is a gap. */
    boolean risesTo(CounterReply segment) {
        return highest < segment.first;
    }

    void onSegment(long now, CounterRequest asked, CounterReply segment) {
        boolean wasCutShort = segment.count < asked.count;
        outlook = new Outlook(null, calls, Times.NONE, wasCutShort);
        maxPerDay = segment.maxPerDay == 0 ? maxPerDay : segment.maxPerDay;
        stock.add(segment.first, segment.count);
        highest = segment.first + segment.count - 1;
        added += segment.count;
        // After a burst the reserve goes on growing with time, which is no reason to fetch more.
        boolean isToppedUp = !wasCutShort && segment.count < CounterRequest.MAX_COUNT;
        takenAtRest = isToppedUp ? takenAtRequest : NOT_AT_REST;
        if (wasCutShort) {
            holdOff(now, 0);
        } else {
            retry.answered(now);
        }
    }

    void onFailure(long now, long serial, Failure failure) {
        if (!retry.isUnderWay()) {
            return;
        }
        if (!failure.isVerdict()) {
            outlook = outlook.withFailure(failure);
            retry.failed(now, serial);
            return;
        }
        outlook = new Outlook(failure, callsAtRequest, Times.NONE, outlook.wasCutShort);
        if (failure.retryAfterMs == Times.NONE) {
            takenAtRest = takenAtRequest;
        }
        holdOff(now, Times.nanos(Math.max(failure.retryAfterMs, 0)));
    }

    /** Gives up the values in hand, and any that are on their way. */
    void dropSegments(long now) {
        long held = stock.held();
        stock.clear();
        added = Times.since(added, held);
        meter.restart(now, added);
        takenAtRest = held == 0 ? takenAtRest : NOT_AT_REST;
        outlook = outlook.withSilenceSince(Times.NONE);
        retry.answered(now);
    }

    /** The cluster has no more for now. A caller may ask again soon, and the reserve later. */
    private void holdOff(long now, long retryAfter) {
        long longest = Retry.LONGEST_PAUSE;
        retry.answered(Times.add(now, Times.clamp(retryAfter, Retry.FIRST_PAUSE, longest)));
        aheadDue = Times.add(now, Times.clamp(retryAfter, longest, CounterKeeper.CONTACT_EVERY));
    }
}
