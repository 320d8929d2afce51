package flakelease;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The files of clients/traces. */
final class Traces {
    static final Path FOLDER = Path.of("..", "traces");

    private Traces() {
    }

    /** The lines of each trace, by file and name. A JVM cannot fork, so that file is left out. */
    static Map<String, List<String>> all() throws IOException {
        Map<String, List<String>> traces = new LinkedHashMap<>();
        try (Stream<Path> files = Files.list(FOLDER)) {
            for (Path file : files.sorted().collect(Collectors.toList())) {
                String name = file.getFileName().toString();
                if (name.endsWith(".jsonl") && !name.equals("fork.jsonl")) {
                    split(name, Files.readAllLines(file), traces);
                }
            }
        }
        return traces;
    }

    private static void split(String file, List<String> lines, Map<String, List<String>> traces) {
        List<String> trace = null;
        for (String line : lines) {
            boolean starts = line.startsWith("{\"op\":\"start\"");
            if (starts || trace == null) {
                trace = new ArrayList<>();
                String title = file + (starts ? ": " + Fields.parse(line).string("name") : "");
                if (traces.put(title, trace) != null) {
                    throw new IllegalStateException("two traces are named " + title);
                }
            }
            trace.add(line);
        }
    }
}
