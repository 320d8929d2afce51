package flakelease_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"flakelease"
)

func TestPrintingAConfigHidesItsToken(t *testing.T) {
	config := flakelease.Config{Pool: "orders", Token: "secret"}
	var text, asJSON strings.Builder
	slog.New(slog.NewTextHandler(&text, nil)).Info("", "config", config)
	slog.New(slog.NewJSONHandler(&asJSON, nil)).Info("", "config", &config)
	printed := []string{text.String(), asJSON.String()}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		printed = append(printed, fmt.Sprintf(verb, config), fmt.Sprintf(verb, []*flakelease.Config{&config}))
	}
	for _, got := range printed {
		if strings.Contains(got, "secret") || !strings.Contains(got, "orders") {
			t.Errorf("got %s", got)
		}
	}
}
