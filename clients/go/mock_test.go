package flakelease_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"

	"flakelease"
	"flakelease/internal/testkit"
)

// mock is a node that grants everything, unless a test overrides a route.
type mock struct {
	*httptest.Server
	mu sync.Mutex
	// These are by the last part of the path: leases, renew, release, segments or evidence.
	overrides          map[string]http.HandlerFunc
	calls              map[string]int
	epoch, next, ttlMs uint64
}

func newMock(t *testing.T) *mock {
	m := &mock{overrides: map[string]http.HandlerFunc{}, calls: map[string]int{}, next: 1, ttlMs: 600_000}
	m.Server = httptest.NewServer(m)
	t.Cleanup(m.Close)
	return m
}

func (m *mock) override(route string, handler http.HandlerFunc) *mock {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.overrides[route] = handler
	return m
}

func (m *mock) count(route string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls[route]
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Now   uint64 `json:"now_ms"`
		Count uint64
	}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &asked)
	route := path.Base(r.URL.Path)
	m.mu.Lock()
	m.calls[route]++
	if handler := m.overrides[route]; handler != nil {
		m.mu.Unlock()
		handler(w, r)
		return
	}
	defer m.mu.Unlock()
	w.Header().Set("Flakelease-Stamp", "stamp")
	switch route {
	case "leases":
		m.epoch++
		fallthrough
	case "renew":
		fmt.Fprintf(w, `{"pool":"default","epoch":%d,"workers":[3],"holder":"","not_before_ms":%d,"not_after_ms":%d,
			"ttl_ms":%d,"layout":{"fields":"time:41,worker:10,sequence:12","tick_ms":1,"origin_ms":1288834974657}}`,
			m.epoch, asked.Now, asked.Now+m.ttlMs, m.ttlMs)
	case "segments":
		fmt.Fprintf(w, `{"first":"%d","count":%d}`, m.next, asked.Count)
		m.next += asked.Count
	default:
		fmt.Fprintf(w, `{"epoch":%d,"open":false}`, m.epoch)
	}
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// refuse answers with an error. More is the rest of its fields.
func refuse(code, more string) http.HandlerFunc {
	return answer(http.StatusConflict, fmt.Sprintf(`{"error":{"code":%q,"message":"no"%s}}`, code, more))
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func configFor(nodes ...*mock) flakelease.Config {
	config := flakelease.Config{ConnectTimeout: testkit.Patience, Logger: slog.New(slog.NewTextHandler(io.Discard, nil))}
	for _, node := range nodes {
		config.Endpoints = append(config.Endpoints, node.URL)
	}
	return config
}

func connect(t *testing.T, config flakelease.Config) *flakelease.Agent {
	t.Helper()
	agent, err := flakelease.Connect(context.Background(), config)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, agent.Close()) })
	return agent
}
