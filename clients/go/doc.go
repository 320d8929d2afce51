// Package flakelease mints Snowflake IDs that cannot repeat, in process, under a lease from a
// flakelease cluster.
//
//	agent, err := flakelease.Connect(ctx, flakelease.Config{Endpoints: []string{"http://127.0.0.1:7400"}})
//	if err != nil {
//		return err
//	}
//	defer agent.Close()
//	id, err := agent.NextID()
//
// A lease grants some worker IDs for a window of time, and the windows of one worker never overlap.
// An [Agent] mints only inside its window, and halts with a [*MintError] otherwise. So a wrong clock
// or a lost cluster can cost availability, but never uniqueness.
//
// [Agent.Counter] gives short, dense numbers instead, as for invoices. [Layout.Decode] reads the time
// in an ID. Package [flakelease/flakeleasetest] has agents for unit tests.
package flakelease
