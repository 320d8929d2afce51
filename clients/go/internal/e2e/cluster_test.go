//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"flakelease"
	"flakelease/internal/testkit"
)

func TestNoCallFailsThroughAKilledLeaderAndARotatedToken(t *testing.T) {
	r := newRig(t, "FLAKELEASE")
	names, kills := []string{"n1", "n2", "n3"}, map[string]func(){}
	testkit.Must(t, r.command("certs", "--dir", ".", "n1=127.0.0.1", "n2=127.0.0.1", "n3=127.0.0.1").Run())
	for _, name := range names {
		address, kill := r.serve(name, "127.0.0.1:0", "--ca", "ca.pem", "--cert", name+".pem", "--key", name+".key",
			"--tokens", "tokens")
		r.endpoints, kills[name] = append(r.endpoints, address), kill
	}
	r.flags = []string{"--ca", "ca.pem", "--token-file", "admin.token"}
	r.run("cluster", "init", "--first-boot", "--wait", "60s")
	r.run("counter", "create", "invoices")

	// The agent starts with the leader, so it has to move when that dies.
	var status struct{ Leader string }
	testkit.Eventually(t, "there is a leader", func() bool {
		output, err := r.try("status", "--json")
		return err == nil && json.Unmarshal([]byte(output), &status) == nil
	})
	leader := slices.Index(names, status.Leader)
	r.endpoints[0], r.endpoints[leader] = r.endpoints[leader], r.endpoints[0]
	config := flakelease.Config{CAFile: filepath.Join(r.dir, "ca.pem"), TokenFile: filepath.Join(r.dir, "agent.token")}
	a := r.connect(config)
	first := a.mint()
	before, err := a.value("invoices")
	testkit.Must(t, err)

	kills[status.Leader]()
	a.renew()

	const newToken = "0123456789abcdef0123456789abcdef"
	oldToken := strings.TrimSpace(r.read("agent.token"))
	testkit.Replace(t, config.TokenFile, newToken+"\n")
	testkit.Replace(t, filepath.Join(r.dir, "tokens"), strings.Replace(r.read("tokens"), oldToken, newToken, 1))
	for _, endpoint := range r.endpoints[1:] {
		node := rig{T: t, endpoints: []string{endpoint}}
		testkit.Eventually(t, "the old token is refused", func() bool {
			stale, err := node.tryConnect(flakelease.Config{CAFile: config.CAFile, Token: oldToken, CountersOnly: true})
			if err == nil {
				testkit.Must(t, stale.Close())
			}
			refusal := new(flakelease.APIError)
			return errors.As(err, &refusal) && refusal.Code == "unauthorized"
		})
	}
	a.renew()

	// The agent cannot be holding values of a counter that it has never used.
	r.run("counter", "create", "orders")
	_, err = a.value("orders")
	testkit.Must(t, err)
	if after, err := a.value("invoices"); err != nil || after <= before {
		t.Errorf("got %d after %d, and %v", after, before, err)
	}
	if stats := a.Stats(); stats.Status.Epoch != first.Epoch || stats.FailedMints > 0 || stats.FailedRequests == 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestARestoredClusterAdoptsTheLeaseAndRepeatsNoValue(t *testing.T) {
	r := newRig(t, "FLAKELEASE")
	address, kill := r.serve("lost", "127.0.0.1:0")
	r.endpoints = []string{address}
	r.run("cluster", "init", "--first-boot", "--max-skew", "1s")
	r.run("counter", "create", "invoices")
	r.run("backup", "save", "cluster.backup")
	a := r.connect(flakelease.Config{})
	before := a.mint()
	valueBefore, err := a.value("invoices")
	testkit.Must(t, err)

	kill()
	r.serve("restored", address)
	r.run("cluster", "init", "--restore", "cluster.backup")
	a.renew()
	if after, stats := a.mint(), a.Stats(); after.Epoch <= before.Epoch || after.Worker != before.Worker ||
		stats.Adoptions != 1 || stats.Acquisitions != 1 {
		t.Errorf("got %+v after %+v, with %+v", after, before, stats)
	}
	if value, err := r.connect(flakelease.Config{CountersOnly: true}).value("invoices"); err != nil || value < valueBefore+1000 {
		t.Errorf("got %d after %d, and %v", value, valueBefore, err)
	}
	a.renew()
}
