// Package exact reads JSON objects by the exact names of their fields. Left to itself, encoding/json
// ignores case and lets the last match win, so a field that is unknown could replace a known one.
package exact

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Decode reads an object into the tagged fields of the struct that into points to, and ignores any
// other. It fails if a known field comes twice, or if a required one is missing or null. That must
// not pass for a zero: a floor of zero would reach into the window of the worker's last holder.
func Decode(data []byte, into any, required ...string) error {
	fields, err := pick(data, append(namesIn(into), required...))
	if err != nil {
		return err
	}
	for _, name := range required {
		if value := string(fields[name]); value == "" || value == "null" {
			return fmt.Errorf("it has no %s", name)
		}
	}
	known, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return json.Unmarshal(known, into)
}

func namesIn(into any) (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeOf(into).Elem()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}

// pick gives the object's fields that have these names.
func pick(data []byte, names []string) (map[string]json.RawMessage, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid(data) {
		return nil, errors.New("it is not a JSON object")
	}
	fields := map[string]json.RawMessage{}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		if err == nil {
			err = decoder.Decode(&value)
		}
		switch name, _ := key.(string); {
		case err != nil:
			return nil, err
		case fields[name] != nil:
			return nil, fmt.Errorf("it has %s twice", name)
		case slices.Contains(names, name):
			fields[name] = value
		}
	}
	return fields, nil
}
