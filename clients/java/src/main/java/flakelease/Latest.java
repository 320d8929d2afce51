package flakelease;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;

/** A value that is replaced from time to time, and whose readers can wait for that. */
final class Latest<T> {
    /** One value, from when it is set until it is replaced. */
    static final class Version<T> {
        final T value;
        private final CountDownLatch replaced = new CountDownLatch(1);

        private Version(T value) {
            this.value = value;
        }

        /** Whether it was replaced, at the latest within {@code nanos}. */
        boolean awaitReplacement(long nanos) throws InterruptedException {
            return replaced.await(nanos, TimeUnit.NANOSECONDS);
        }
    }

    private final AtomicReference<Version<T>> current;

    Latest(T first) {
        current = new AtomicReference<>(new Version<>(first));
    }

    Version<T> version() {
        return current.get();
    }

    T get() {
        return version().value;
    }

    /** Wakes the readers, even if the value is the same. */
    void set(T value) {
        current.getAndSet(new Version<>(value)).replaced.countDown();
    }
}
