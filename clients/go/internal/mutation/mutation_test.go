//go:build mutation

// Package mutation removes each safeguard from a copy of the source, and checks that the trace
// which is named for it then fails.
package mutation

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const tracesDir = "../../../traces"

func TestEachSafeguardIsHeldByItsTrace(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(tracesDir, "README.md"))
	must(t, err)
	_, table, _ := strings.Cut(string(readme), "\n## Safeguards\n")
	rows := regexp.MustCompile("(?m)^\\| `(\\w+)` \\| .* \\| (.*) \\|$").FindAllStringSubmatch(table, -1)
	if len(rows) != len(mutants)+1 {
		t.Errorf("the README lists %d safeguards, and there are mutants of %d", len(rows), len(mutants))
	}
	if output, passed := replay(t, nil, ""); !passed {
		t.Fatalf("the replay fails with no mutation:\n%s", output)
	}
	for _, row := range rows {
		safeguard, trace := row[1], strings.ReplaceAll(row[2], " ", "_")
		if safeguard == needsFork {
			continue
		}
		t.Run(safeguard, func(t *testing.T) {
			t.Parallel()
			if mutants[safeguard] == nil {
				t.Fatal("there is no mutant of this safeguard")
			}
			output, passed := replay(t, mutants[safeguard], "^"+regexp.QuoteMeta(trace)+"$")
			// Only a difference from the trace counts, and not a panic or a file that is missing.
			if passed || !strings.Contains(output, "--- FAIL: TestTraces/"+trace) || !strings.Contains(output, "want ") {
				t.Fatalf("the trace %s did not catch the mutant:\n%s", trace, output)
			}
		})
	}
}

// replay builds the replay in an edited copy of the module, and runs the traces that match pattern.
func replay(t *testing.T, edits []edit, pattern string) (output string, passed bool) {
	module := copyModule(t)
	for _, e := range edits {
		path := filepath.Join(module, "internal", e.file)
		source, err := os.ReadFile(path)
		must(t, err)
		if count := strings.Count(string(source), e.old); count != 1 {
			t.Fatalf("%s has %q %d times, and not once", e.file, e.old, count)
		}
		must(t, os.WriteFile(path, []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600))
	}
	// With -trimpath, the packages that were not edited are built once for all the copies.
	program := filepath.Join(module, "replay.test")
	build := exec.Command("go", "test", "-c", "-trimpath", "-vet=off", "-ldflags=-s -w", "-o", program, "./internal/replay")
	build.Dir = module
	if log, err := build.CombinedOutput(); err != nil {
		t.Fatalf("the copy does not compile: %v\n%s", err, log)
	}
	// It finds the traces from the folder of the original.
	run := exec.Command(program, "-test.run=^TestTraces$/"+pattern)
	run.Dir = "../replay"
	log, err := run.CombinedOutput()
	return string(log), err == nil
}

func copyModule(t *testing.T) string {
	module, source := t.TempDir(), os.DirFS("../..")
	must(t, fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.MkdirAll(filepath.Join(module, path), 0o700)
		}
		data, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(module, path), data, 0o600)
	}))
	return module
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
