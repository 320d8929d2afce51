package flakelease_test

import (
	"errors"
	"fmt"
	"log"
	"time"

	"flakelease"
	"flakelease/flakeleasetest"
)

func ExampleAgent_NextID() {
	cluster := flakeleasetest.NewCluster(flakelease.Twitter, nil)
	agent := cluster.Agent()
	first, _ := agent.NextID()
	second, _ := agent.NextID()
	fmt.Println(second > first)

	cluster.Revoke()
	_, err := agent.NextID()
	var halt *flakelease.MintError
	if errors.As(err, &halt) {
		fmt.Println(halt.Code(), halt.Temporary(), errors.Is(err, flakelease.ErrLeaseLost))
	}
	// Output:
	// true
	// lease_lost true true
}

func ExampleAgent_Counter() {
	invoices := flakeleasetest.NewAgent().Counter("invoices")
	number, _ := invoices.Next()
	batch := make([]int64, 3)
	err := invoices.Fill(batch)
	fmt.Println(number, batch, err)
	// Output: 1 [2 3 4] <nil>
}

func ExampleLayout_Decode() {
	id, err := flakelease.ParseID("1050118621198921728")
	if err != nil {
		log.Fatal(err)
	}
	parts, err := flakelease.Twitter.Decode(id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(parts.Time.Format(time.RFC3339Nano), parts.Worker, parts.Sequence)
	// Output: 2018-10-10T20:19:24.211Z 347 0
}
