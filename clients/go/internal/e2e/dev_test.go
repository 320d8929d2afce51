//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"flakelease"
	"flakelease/internal/testkit"
)

// liveAndRelease takes an agent through renewals, a revocation and its shutdown.
func liveAndRelease(r *rig) {
	a := r.connect(flakelease.Config{Holder: "zürich"})
	first := a.mint()
	a.renew()
	a.renew()
	if whois := r.run("whois", fmt.Sprint(a.mint().ID)); !strings.Contains(whois, "zürich") {
		r.Errorf("the cluster does not know the ID:\n%s", whois)
	}

	r.run("lease", "revoke", fmt.Sprint(first.Epoch))
	a.clock.Hurry(renewalInterval)
	testkit.Eventually(r.T, "it has a new lease", func() bool {
		status := a.Status()
		return status.Ready() && status.Epoch > first.Epoch
	})
	second := a.mint()
	r.run("lease", "validate", fmt.Sprint(second.Epoch))
	testkit.Must(r.T, a.Close())
	testkit.Eventually(r.T, "the lease is closed", func() bool { return !strings.Contains(r.run("lease", "list"), "zürich") })
	if halts := a.Stats().Halts; halts["lease_lost"] != 1 {
		r.Errorf("the halts are %v", halts)
	}

	_, err := r.tryConnect(flakelease.Config{Pool: "missing"})
	if refusal := new(flakelease.APIError); !errors.As(err, &refusal) || refusal.Code != "unknown_pool" {
		r.Errorf("got %v", err)
	}
}

func TestALeaseFromDev(t *testing.T) {
	r := newRig(t, "FLAKELEASE")
	r.dev()
	liveAndRelease(r)
}

func TestTheReleasedClusterGivesLeasesAndNoCounters(t *testing.T) {
	r := newRig(t, "RELEASED_FLAKELEASE")
	r.dev()
	liveAndRelease(r)

	_, err := r.connect(flakelease.Config{}).value("invoices")
	testkit.WantError(t, err, flakelease.ErrCounterRefused)
	_, err = r.tryConnect(flakelease.Config{CountersOnly: true})
	if testkit.WantError(t, err, flakelease.ErrRejected); !strings.Contains(err.Error(), "cluster upgrade") {
		t.Errorf("the error gives no next step: %v", err)
	}
}

func TestEveryLayoutWithSeveralWorkers(t *testing.T) {
	r := newRig(t, "FLAKELEASE")
	r.dev()
	for i, spec := range []string{"twitter", "discord", "instagram", "sonyflake", "js53", "time:44,sequence:4,worker:3"} {
		pool, flags := fmt.Sprint("pool", i), []string{"--layout", spec}
		if strings.Contains(spec, ":") {
			flags = append(flags, "--origin", "2020-01-01", "--tick", "2ms")
		}
		r.run(append([]string{"pool", "create", pool, "--independent"}, flags...)...)
		a, ids := r.connect(flakelease.Config{Pool: pool, Workers: 3}), make([]int64, 5000)
		testkit.Must(t, a.Fill(ids))
		status := a.Status()
		if len(status.Workers) != 3 || !slices.IsSorted(ids) || len(slices.Compact(ids)) != len(ids) {
			t.Fatalf("%s: the IDs do not rise, under %+v", spec, status)
		}
		for _, id := range ids {
			if parts, err := status.Layout.Decode(id); err != nil || !slices.Contains(status.Workers, parts.Worker) {
				t.Fatalf("%s: %d has %+v (%v)", spec, id, parts, err)
			}
		}
		parts, err := status.Layout.Decode(ids[4999])
		testkit.Must(t, err)
		want := fmt.Sprintf("%s  worker %d  sequence %d", parts.Time.Format("2006-01-02T15:04:05.000Z"), parts.Worker, parts.Sequence)
		if got := r.run(append([]string{"inspect", fmt.Sprint(ids[4999])}, flags...)...); !strings.Contains(got, want) {
			t.Errorf("%s: inspect gives %s, and not %s", spec, got, want)
		}
	}
}

func TestCounters(t *testing.T) {
	r := newRig(t, "FLAKELEASE")
	r.dev()
	one, other := r.connect(flakelease.Config{}), r.connect(flakelease.Config{CountersOnly: true})
	_, err := one.value("invoices")
	testkit.WantError(t, err, flakelease.ErrUnknownCounter)

	r.run("counter", "create", "invoices", "--start", "9007199254740993")
	all := slices.Concat(
		testkit.Race(t, 50, func() (int64, error) { return one.value("invoices") }),
		testkit.Race(t, 50, func() (int64, error) { return other.value("invoices") }))
	if slices.Sort(all); all[0] < 9007199254740993 || len(slices.Compact(all)) != len(all) {
		t.Errorf("got %v", all)
	}

	r.run("counter", "create", "tickets", "--max", "3")
	testkit.Eventually(t, "the tickets run out", func() bool {
		value, err := other.value("tickets")
		if value > 3 {
			t.Fatalf("got ticket %d", value)
		}
		return errors.Is(err, flakelease.ErrCounterExhausted)
	})
}
