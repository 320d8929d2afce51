package flakelease;

import java.time.Duration;
import java.util.Optional;

/**
 * Follows an agent as it halts, resumes and changes leases. It is for one thread at a time.
 *
 * <p>A change shows within about 100 ms. A reader that falls behind gets only the latest.
 */
public final class StatusWatch {
    private final Latest<Status> published;
    private Latest.Version<Status> seen;

    StatusWatch(Latest<Status> published) {
        this.published = published;
        seen = published.version();
    }

    /**
     * Waits for the next change. Empty once the shutdown has been reported.
     *
     * @throws InterruptedException if the thread is interrupted
     */
    public Optional<Status> changed() throws InterruptedException {
        return changed(Duration.ofNanos(Long.MAX_VALUE));
    }

    /**
     * Like {@link #changed()}, but also empty if nothing changes within {@code timeout}.
     *
     * @throws InterruptedException if the thread is interrupted
     */
    public Optional<Status> changed(Duration timeout) throws InterruptedException {
        boolean isOver = Halt.reason(seen.value.haltCode) == MintException.Reason.SHUT_DOWN;
        if (isOver || !seen.awaitReplacement(Times.nanos(timeout))) {
            return Optional.empty();
        }
        seen = published.version();
        return Optional.of(seen.value);
    }
}
