package flakelease;

import static flakelease.Checks.fails;
import static flakelease.CounterException.Reason.COUNTER_EXHAUSTED;
import static flakelease.CounterException.Reason.SHUT_DOWN;
import static flakelease.CounterException.Reason.UNAVAILABLE;
import static flakelease.CounterException.Reason.UNKNOWN_COUNTER;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class CounterTest {
    private final FakeLease fake = new FakeLease();
    private final Counter invoices = fake.agent().counter("invoices");

    @Test
    void aFakeCounterStartsAtOneAndHasNoGaps() throws Exception {
        long[] values = Checks.race(Thread::new, 4, 2000, invoices::next);
        assertEquals(1, values[0]);
        assertEquals(8000, values[7999]);
        assertEquals(8001, fake.agent().counter(" invoices ").tryNext());
        assertSame(invoices, fake.agent().counter("invoices"));
    }

    @Test
    void threadsGetEachValueOfTheSegmentsOnce() throws Exception {
        Stock stock = new Stock();
        for (int segment = 0; segment < 100; segment++) {
            stock.add(segment * 2000, 1000);
        }
        long[] values = Checks.race(Thread::new, 4, 25_000, stock::takeOne);
        for (int i = 0; i < values.length; i++) {
            assertEquals(i / 1000 * 2000 + i % 1000, values[i]);
        }
        assertEquals(Stock.NONE, stock.takeOne());
    }

    @Test
    void aBatchThatFailsTakesNothingAndTheHighestValueDoesNotWrap() {
        fake.setCounter("invoices", Long.MAX_VALUE - 1, Long.MAX_VALUE);
        fails(COUNTER_EXHAUSTED, () -> invoices.fill(new long[3]));
        long[] values = new long[2];
        invoices.fill(values);
        assertArrayEquals(new long[] {Long.MAX_VALUE - 1, Long.MAX_VALUE}, values);
        assertFalse(fails(COUNTER_EXHAUSTED, invoices::next).isTemporary());
        assertEquals(0, invoices.held());
    }

    @Test
    void aFakeCounterFailsWhenItIsToldToAndNeverGoesBack() {
        assertEquals(1, invoices.next());
        fake.setCountersAvailable(false);
        assertTrue(fails(UNAVAILABLE, invoices::next).isTemporary());
        fake.setCountersAvailable(true);
        fake.deleteCounter("invoices");
        fails(UNKNOWN_COUNTER, invoices::tryNext);
        fake.setCounter("invoices", 0, 10);
        assertEquals(2, invoices.next());
        fake.agent().close();
        fails(SHUT_DOWN, invoices::next);
        assertEquals(3, fake.agent().stats().failedCounterCalls());
    }

    @Test
    void aNameThatCouldReachAnotherRouteIsUnknown() {
        for (String name : new String[] {"", "..", "a/b", "a?b", "caf\u00e9"}) {
            Checks.contains("is not a counter's name",
                    fails(UNKNOWN_COUNTER, fake.agent().counter(name)::next));
        }
    }

    @Test
    void aCounterIsForgottenOnlyOnceItsHandleIsGone() {
        Registry registry = new Registry();
        CounterEntry[] entry = new CounterEntry[1];
        Counter[] handle = {registry.counter("typo", made -> {
            entry[0] = made;
            return new Counter(made, null, null);
        })};
        System.gc();
        assertFalse(registry.forgetIfUnused(entry[0]));
        handle[0] = null;
        Checks.eventually("it is forgotten", () -> {
            System.gc();
            return registry.forgetIfUnused(entry[0]);
        });
    }
}
