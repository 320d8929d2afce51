//go:build e2e

// Package e2e runs the agent against real binaries, which FLAKELEASE and RELEASED_FLAKELEASE name.
package e2e

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"flakelease"
	"flakelease/internal/testkit"
)

// With this TTL, a test can hurry the clock to a renewal and still have 40 s for it.
const ttl, renewalInterval = time.Minute, 20 * time.Second

// rig runs one binary in a folder of its own.
type rig struct {
	*testing.T
	binary, dir string
	endpoints   []string
	// flags go to every command that calls the cluster.
	flags []string
}

func newRig(t *testing.T, variable string) *rig {
	t.Parallel()
	if os.Getenv(variable) == "" {
		t.Fatalf("set %s to the path of a flakelease binary, or run .ci/go", variable)
	}
	binary, err := filepath.Abs(os.Getenv(variable))
	testkit.Must(t, err)
	return &rig{T: t, binary: binary, dir: t.TempDir()}
}

func (r *rig) command(args ...string) *exec.Cmd {
	command := exec.Command(r.binary, args...)
	// No FLAKELEASE_ variable of the caller's reaches it.
	command.Dir, command.Env = r.dir, []string{"TMPDIR=" + r.dir}
	return command
}

// start starts a server, and gives the text in its log that pattern's group matches.
func (r *rig) start(pattern string, args ...string) (found string, kill func()) {
	log, err := os.CreateTemp(r.dir, "log")
	testkit.Must(r.T, err)
	defer log.Close()
	server := r.command(args...)
	server.Stderr = log
	testkit.Must(r.T, server.Start())
	kill = func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	r.Cleanup(func() {
		if kill(); r.Failed() {
			r.Logf("%v:\n%s", args, r.read(filepath.Base(log.Name())))
		}
	})
	testkit.Eventually(r.T, "the server listens", func() bool {
		match := regexp.MustCompile(pattern).FindStringSubmatch(r.read(filepath.Base(log.Name())))
		if match != nil {
			found = match[1]
		}
		return match != nil
	})
	return found, kill
}

func (r *rig) dev() {
	endpoint, _ := r.start(`endpoints +(\S+)\n`, "dev", "--nodes", "1", "--listen", "127.0.0.1:0")
	r.endpoints = []string{endpoint}
}

func (r *rig) serve(name, listen string, flags ...string) (address string, kill func()) {
	return r.start(`clients=(\S+) `, append([]string{"serve", "--name", name, "--data-dir", name, "--listen", listen,
		"--peer-listen", "127.0.0.1:0"}, flags...)...)
}

// try runs a command against the cluster.
func (r *rig) try(args ...string) (output string, err error) {
	text, err := r.command(slices.Concat(args, r.flags, []string{"--endpoints", strings.Join(r.endpoints, ",")})...).Output()
	if exit, ok := err.(*exec.ExitError); ok {
		text = append(text, exit.Stderr...)
	}
	return string(text), err
}

func (r *rig) run(args ...string) string {
	r.Helper()
	output, err := r.try(args...)
	if err != nil {
		r.Fatalf("%v: %v\n%s", args, err, output)
	}
	return output
}

func (r *rig) read(name string) string {
	data, err := os.ReadFile(filepath.Join(r.dir, name))
	testkit.Must(r.T, err)
	return string(data)
}

// agent is one whose renewals a test can bring forward.
type agent struct {
	*flakelease.Agent
	t     *testing.T
	clock *testkit.HurriedClock
	last  int64
}

func (r *rig) tryConnect(config flakelease.Config) (*flakelease.Agent, error) {
	config.Endpoints, config.TTL, config.ConnectTimeout = r.endpoints, ttl, testkit.Patience
	config.Logger = slog.New(slog.NewTextHandler(io.Discard, nil))
	return flakelease.Connect(context.Background(), config)
}

func (r *rig) connect(config flakelease.Config) *agent {
	r.Helper()
	clock := new(testkit.HurriedClock)
	config.Clock = clock
	connected, err := r.tryConnect(config)
	testkit.Must(r.T, err)
	r.Cleanup(func() { testkit.Must(r.T, connected.Close()) })
	return &agent{Agent: connected, t: r.T, clock: clock}
}

// mint checks that the agent gives an ID at once, above its last.
func (a *agent) mint() flakelease.Fenced {
	a.t.Helper()
	fenced, err := a.NextFenced()
	if err != nil || fenced.ID <= a.last {
		a.t.Fatalf("got %d after %d, and %v; %+v", fenced.ID, a.last, err, a.Status())
	}
	a.last = fenced.ID
	return fenced
}

// renew brings a renewal forward, and mints until it has been acknowledged.
func (a *agent) renew() {
	a.t.Helper()
	before := a.Stats().Renewals
	a.clock.Hurry(renewalInterval)
	testkit.Eventually(a.t, "the lease is renewed", func() bool {
		a.mint()
		return a.Stats().Renewals > before
	})
}

func (a *agent) value(counter string) (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	return a.Counter(counter).NextContext(ctx)
}
