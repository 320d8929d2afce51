package flakelease;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;

/**
 * Keeps all of an agent's counters supplied. Pure: time and replies go in, and requests come out.
 *
 * <p>A segment is the agent's for good, whatever becomes of the cluster, so replies may be lost,
 * late, repeated or out of order. Only a copy of the agent can repeat its values. So the keeper
 * drops its segments whenever it may have been copied, along with the answers to earlier requests.
 */
final class CounterKeeper {
    static final long DEFAULT_RESERVE = 600 * Times.SECOND;
    /** The cluster hears the agent's evidence at least this often. */
    static final long CONTACT_EVERY = 20 * Times.SECOND;
    /** A longer time than this between two polls, by either clock, is taken for a suspend. */
    private static final long SUSPEND_AFTER = 2 * Times.SECOND;

    private final long reserve;
    private final Map<String, Supply> supplies = new HashMap<>();
    /** The stamp of the last segment, or of a later contact. */
    private String stamp;
    /** When to show it next; null while there is no reason to call the cluster. */
    private Retry contact;
    private Now lastPoll;
    private long lastSerial;
    /** Segments in answer to requests up to this one are not used. */
    private long droppedThrough;

    /** With a {@code reserve} of zero, only what a caller waits for is fetched. */
    CounterKeeper(long reserve) {
        this.reserve = reserve;
    }

    /** Calls the cluster at once, as an agent with no lease does to learn whether it is there. */
    void makeContact() {
        contact = new Retry();
    }

    /** Begins to keep a counter, unless it does already. */
    void open(Now now, String name, Stock stock) {
        supplies.computeIfAbsent(name, absent -> new Supply(now.mono, name, stock, reserve));
    }

    Supply supply(String name) {
        return supplies.get(name);
    }

    void forget(String name) {
        supplies.remove(name);
    }

    /** The request that is due for an open counter, or null. */
    CounterRequest pollCounter(Now now, String name, Supplier<Demand> demand) {
        noticeSuspend(now);
        CounterRequest request = supplies.get(name).poll(now.mono, lastSerial + 1, stamp, demand);
        lastSerial += request == null ? 0 : 1;
        return request;
    }

    /** The contact that is due, or null. */
    CounterRequest pollContact(Now now) {
        noticeSuspend(now);
        if (contact == null || now.mono < contact.due()) {
            return null;
        }
        lastSerial++;
        contact.sent(now.mono, lastSerial);
        return CounterRequest.contact(lastSerial, stamp);
    }

    /** Takes a reply, and says whether it added a segment to a stock. */
    boolean onReply(Now now, CounterRequest request, CounterReply reply) {
        noticeSuspend(now);
        if (request.isContact()) {
            onContactReply(now, request, reply);
            return false;
        }
        Supply supply = supplies.get(request.name);
        if (supply == null) {
            return false;
        }
        Failure failure = reply.failure == null ? faultOf(request, reply) : reply.failure;
        if (failure != null) {
            supply.onFailure(now.mono, request.serial, failure);
            return false;
        }
        if (request.serial <= droppedThrough || !supply.risesTo(reply)) {
            return false;
        }
        supply.onSegment(now.mono, request, reply);
        heard(now, reply.stamp);
        return true;
    }

    /** The cluster has given the agent's lease to a copy of it. */
    void refusedAsClone(Now now) {
        dropSegments(now);
    }

    private void onContactReply(Now now, CounterRequest request, CounterReply reply) {
        if (reply.failure != null) {
            if (contact.isUnderWay()) {
                contact.failed(now.mono, request.serial);
            }
        } else if (Objects.equals(request.stamp, stamp)) {
            // The stamp of a later segment must not be replaced before it has been shown.
            heard(now, reply.stamp);
        }
    }

    /** A snapshot is taken of a machine that stands still, and its copies resume from there. */
    private void noticeSuspend(Now now) {
        Now last = lastPoll == null ? now : lastPoll;
        lastPoll = now;
        // After a suspend the monotonic clock may go on as if nothing had happened.
        long byWall = Times.nanos(Times.since(now.wall, last.wall));
        if (Math.max(Times.since(now.mono, last.mono), byWall) > SUSPEND_AFTER) {
            dropSegments(now);
        }
    }

    private void dropSegments(Now now) {
        droppedThrough = lastSerial;
        supplies.values().forEach(supply -> supply.dropSegments(now.mono));
    }

    private void heard(Now now, String newStamp) {
        stamp = newStamp == null ? stamp : newStamp;
        contact = contact == null ? new Retry() : contact;
        // The margin is for a late poll, and for a first try that is lost.
        contact.answered(Times.add(now.mono, CONTACT_EVERY - CONTACT_EVERY / 10));
    }

    /** Null if {@code segment} is an answer to what was asked, with no value beyond 63 bits. */
    private static Failure faultOf(CounterRequest asked, CounterReply segment) {
        if (segment.count >= 1 && segment.count <= asked.count && segment.first > asked.after
                && segment.count - 1 <= Long.MAX_VALUE - segment.first) {
            return null;
        }
        return Failure.unreachable("the answer has " + Long.toUnsignedString(segment.count)
                + " values from " + Long.toUnsignedString(segment.first) + ", which is not what "
                + "was asked for; check that the endpoints are flakelease nodes");
    }
}
