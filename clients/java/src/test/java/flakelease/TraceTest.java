package flakelease;

import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.io.IOException;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

class TraceTest {
    @TestFactory
    Stream<DynamicTest> everyTraceOfTheRustAgentComesOutTheSame() throws IOException {
        var traces = Traces.all();
        assertTrue(traces.size() > 100 && traces.containsKey("vectors.jsonl"),
                "traces are missing");
        return traces.entrySet().stream().map(trace -> dynamicTest(trace.getKey(), () -> {
            try {
                Replay.run(trace.getValue());
            } catch (AssertionError | RuntimeException e) {
                throw new AssertionError(trace.getKey() + ": " + e.getMessage(), e);
            }
        }));
    }
}
