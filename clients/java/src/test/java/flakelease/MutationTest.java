package flakelease;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** Takes each safeguard out of a copy of the source, and checks that its trace then fails. */
@Tag("mutation")
class MutationTest {
    private static final Path SOURCE = Path.of("src", "main", "java", "flakelease");
    private static final Pattern ROW = Pattern.compile("(?m)^\\| `(\\w+)` \\|.*\\| (.*) \\|$");

    @Test
    void everyListedSafeguardHasAMutant() throws IOException {
        var listed = tracesBySafeguard().keySet();
        assertTrue(listed.remove("DropOnFork"), "a JVM cannot fork");
        assertEquals(listed,
                Mutant.ALL.stream().map(it -> it.safeguard).collect(Collectors.toSet()));
    }

    @TestFactory
    Stream<DynamicTest> theReplayFailsWithoutEachSafeguard(@TempDir Path folder)
            throws IOException {
        var traces = Traces.all();
        var names = tracesBySafeguard();
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        StandardJavaFileManager files = compiler.getStandardFileManager(null, null, null);
        return Mutant.ALL.stream().map(mutant -> dynamicTest(mutant.safeguard, () -> {
            String suffix = ": " + names.get(mutant.safeguard);
            var titles = traces.keySet().stream().filter(title -> title.endsWith(suffix));
            List<String> trace = traces.get(titles.findFirst().orElseThrow());
            Path copy = Files.createDirectory(folder.resolve(mutant.safeguard));
            assertNull(mismatch(copy, trace), "the trace must pass with nothing taken out");

            Path source = copy.resolve(mutant.file);
            Files.writeString(source,
                    mutant.applyTo(Files.readString(SOURCE.resolve(mutant.file))));
            String classes = Path.of(location(Agent.class).toURI()).toString();
            var options = List.of("-proc:none", "-cp", classes, "-d", copy.toString());
            assertTrue(compiler.getTask(null, files, null, options, null,
                    files.getJavaFileObjects(source.toFile())).call(), "it does not compile");

            assertNotNull(mismatch(copy, trace), "the replay passes without " + mutant.safeguard);
        })).onClose(() -> close(files));
    }

    /** The replay's complaint, with the classes in {@code first} before ours. A crash throws. */
    private static AssertionError mismatch(Path first, List<String> trace) throws Exception {
        URL[] path = {first.toUri().toURL(), location(Agent.class), location(Replay.class)};
        try (var loader = new URLClassLoader(path, ClassLoader.getPlatformClassLoader())) {
            Method run =
                    loader.loadClass(Replay.class.getName()).getDeclaredMethod("run", List.class);
            run.setAccessible(true);
            run.invoke(null, trace);
            return null;
        } catch (InvocationTargetException e) {
            if (e.getCause() instanceof AssertionError) {
                return (AssertionError) e.getCause();
            }
            throw e;
        }
    }

    private static Map<String, String> tracesBySafeguard() throws IOException {
        String page = Files.readString(Traces.FOLDER.resolve("README.md"));
        Matcher row = ROW.matcher(page.split("\n## Safeguards\n")[1].split("\n## ")[0]);
        Map<String, String> traces = new TreeMap<>();
        while (row.find()) {
            traces.put(row.group(1), row.group(2));
        }
        assertFalse(traces.isEmpty());
        return traces;
    }

    static URL location(Class<?> type) {
        return type.getProtectionDomain().getCodeSource().getLocation();
    }

    private static void close(StandardJavaFileManager files) {
        try {
            files.close();
        } catch (IOException e) {
            throw new AssertionError(e);
        }
    }
}
