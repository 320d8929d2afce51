package flakelease;

import java.time.Duration;

/** A program whose heap is full when its agent's thread dies. It prints what the agent does. */
final class FullHeap {
    private static volatile Object[] ballast;
    private static volatile boolean isFull;

    private FullHeap() {
    }

    public static void main(String[] args) throws InterruptedException {
        Duration patience = Duration.ofSeconds(90);
        SteppedClock clock = new SteppedClock();
        LogLines log = new LogLines();
        Agent agent = Agent.builder(args[0]).clock(clock).connectTimeout(patience).connect();
        Counter invoices = agent.counter("invoices");
        invoices.next(patience);
        agent.nextId();
        Thread thread = Thread.getAllStackTraces().keySet().stream()
                .filter(it -> it.getName().equals("flakelease")).findFirst().orElseThrow();
        thread.join(1);
        clock.onAgentThread = FullHeap::fill;
        while (!isFull && thread.isAlive()) {
            thread.join(10);
        }
        thread.join(1000);
        ballast = null;
        thread.join();
        String id;
        try {
            id = "" + agent.nextId();
        } catch (MintException e) {
            id = e.reason().name();
        }
        System.out.println("ID: " + id + ", values held: " + invoices.held());
        while (id.equals("SHUT_DOWN") && !log.has("the agent's thread failed")) {
            Thread.sleep(10);
        }
        System.out.println(log);
    }

    private static void fill() {
        try {
            while (!isFull) {
                ballast = new Object[] {ballast};
            }
        } finally {
            isFull = true;
        }
    }
}
