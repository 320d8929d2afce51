// Package replay holds the pure core to the traces of the Rust agent.
package replay

import (
	"path/filepath"
	"testing"

	"flakelease/internal/traces"
)

func TestTraces(t *testing.T) {
	paths, err := filepath.Glob("../../../traces/*.jsonl")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no traces are in ../traces: run this in a checkout of the whole repository (%v)", err)
	}
	for _, path := range paths {
		// Go cannot fork, and the public package's tests read the vectors.
		if name := filepath.Base(path); name == "fork.jsonl" || name == "vectors.jsonl" {
			continue
		}
		all, err := traces.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, trace := range all {
			t.Run(trace.Name, func(t *testing.T) {
				lines, err := trace.Lines()
				var agent player
				for i := 0; err == nil && i < len(lines); i++ {
					err = lines[i].Check(agent.play(t, lines[i]))
				}
				if err != nil {
					t.Fatalf("%s, %v", filepath.Base(path), err)
				}
			})
		}
	}
}
