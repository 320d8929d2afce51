package report

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"flakelease/internal/testkit"
)

func TestABlockedLoggerGetsTheFirstLinesInOrderAndACountOfTheRest(t *testing.T) {
	var queue LogQueue
	var out testkit.Log
	out.Gate.Shut()
	log := queue.Wrap(slog.New(slog.NewTextHandler(&out, nil)))
	log.Info("first")
	testkit.Eventually(t, "the logger blocks", func() bool { return out.Gate.Caught() == 1 })
	for range maxWaitingLines {
		log.Debug("unwanted")
	}
	for i := range maxWaitingLines/2 + 7 {
		log.Info("next", "i", i)
	}
	out.Gate.Open()
	queue.Flush(context.Background())
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 514 || !strings.HasSuffix(lines[512], "i=511") || !strings.HasSuffix(lines[513], "lines=7") {
		t.Errorf("got %d lines, and the last is %s", len(lines), lines[len(lines)-1])
	}
}
