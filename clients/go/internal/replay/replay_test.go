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
		lines, err := traces.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		for len(lines) > 0 {
			end := 1
			for end < len(lines) && lines[end].Op != "start" {
				end++
			}
			t.Run(lines[0].Name, func(t *testing.T) {
				var agent player
				for _, line := range lines[:end] {
					if err := line.Check(agent.play(t, line)); err != nil {
						t.Fatalf("%s, %v", filepath.Base(path), err)
					}
				}
			})
			lines = lines[end:]
		}
	}
}
