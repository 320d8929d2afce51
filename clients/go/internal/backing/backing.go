// Package backing lets flakeleasetest put a fake behind a flakelease.Agent, with no public constructor.
package backing

import (
	"context"

	"flakelease/internal/driver"
	"flakelease/internal/layout"
	"flakelease/internal/report"
)

// Backing is what stands behind an agent.
type Backing struct {
	Shared   *report.Shared
	Registry *driver.Registry
	// Shutdown ends minting, and then waits for the release until its context ends.
	Shutdown func(context.Context) error
	// FillCounter is set only for a fake. It gives a counter's next values, or says why not.
	FillCounter func(name string, values []int64) error
}

// Package flakelease sets these, which take or give its own types.
var (
	// NewAgent gives a *flakelease.Agent.
	NewAgent func(Backing) any
	// LayoutOf takes a flakelease.Layout.
	LayoutOf func(any) layout.Layout
)
