// Package traces reads the files that hold every client to the Rust agent. Only tests use it. The
// format is described in clients/traces/README.md.
package traces

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
)

// Line is one event.
type Line struct {
	// Number counts the file's lines from 1.
	Number int `json:"-"`

	Op, Name, Pool, Holder, Text string
	Seed                         uint64 `json:",string"`
	Workers                      uint32
	TTLMs                        uint64  `json:"ttl_ms"`
	ReserveMs                    *uint64 `json:"reserve_ms"`
	Wall, Mono                   *uint64
	Token, Stamp, Body           string
	To, Status                   int
	Count, Most, Values          uint64
	Layout, ID                   string
	Out                          map[string]any
}

// Object is a result, in the form of a line's Out.
type Object = map[string]any

// Read reads a file, and refuses a field that it does not know.
func Read(path string) (lines []Line, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the traces come with a checkout of the whole repository: %w", err)
	}
	for decoder := newDecoder(data); decoder.More(); {
		line := Line{Number: len(lines) + 1}
		if err := decoder.Decode(&line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line.Number, err)
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return lines, nil
}

// Check compares a result with what the line expects, if it expects anything.
func (l Line) Check(result Object) error {
	encoded, err := json.Marshal(result)
	if err != nil {
		return err
	}
	var got Object
	if err := newDecoder(encoded).Decode(&got); err != nil {
		return err
	}
	if l.Out == nil || reflect.DeepEqual(got, l.Out) {
		return nil
	}
	return fmt.Errorf("line %d, %s:\n got %v\nwant %v", l.Number, l.Op, got, l.Out)
}

func newDecoder(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	return decoder
}
