package wire

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"flakelease/internal/clock"
	"flakelease/internal/layout"
)

// Stamps and evidence travel in headers, which a node of format 1 ignores.
const (
	StampHeader    = "Flakelease-Stamp"
	EvidenceHeader = "Flakelease-Evidence"
)

// Proxies commonly refuse a header line of more than 8 KiB.
const maxHeaderBytes = 7000

// Stamp is a point in a cluster's history, which an agent only hands back. A cluster that sends
// one also accepts a next token. The empty stamp means none.
type Stamp string

// Evidence is an agent's last lease, as the cluster last acknowledged it.
type Evidence struct {
	Stamp Stamp `json:"stamp"`
	// Epoch is 0 if the stamp came with a counter's segment.
	Epoch  uint64 `json:"epoch"`
	Window *Claim `json:"window,omitempty"`
}

// Claim is a window that an agent says it was granted.
type Claim struct {
	Workers   string        `json:"workers"`
	NotBefore clock.Wall    `json:"not_before_ms"`
	NotAfter  clock.Wall    `json:"not_after_ms"`
	TTLMs     uint64        `json:"ttl_ms"`
	Layout    layout.Layout `json:"layout"`
	Holder    string        `json:"holder,omitempty"`
}

// Claim gives the claim to the lease's window.
func (l *Lease) Claim() *Claim {
	return &Claim{WorkerRanges(l.Workers), l.NotBefore, l.NotAfter, l.TTLMs, l.Layout, l.Holder}
}

// WorkerRanges writes rising workers as a list of ranges, such as 0-299,512.
func WorkerRanges(workers []uint32) string {
	var ranges []string
	for first, last := 0, 0; first < len(workers); first = last + 1 {
		for last = first; last+1 < len(workers) && workers[last+1] == workers[last]+1; {
			last++
		}
		if first == last {
			ranges = append(ranges, fmt.Sprint(workers[first]))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", workers[first], workers[last]))
		}
	}
	return strings.Join(ranges, ",")
}

// Header gives the header's value: JSON in printable ASCII, or nothing if e is nil. If that would
// be too long for a proxy, the label is left out, and then the window.
func (e *Evidence) Header() string {
	if e == nil {
		return ""
	}
	header := e.asciiJSON()
	if len(header) <= maxHeaderBytes || e.Window == nil {
		return header
	}
	shorter := Evidence{Stamp: e.Stamp, Epoch: e.Epoch}
	if unlabelled := *e.Window; unlabelled.Holder != "" {
		unlabelled.Holder = ""
		shorter.Window = &unlabelled
	}
	return shorter.Header()
}

func (e *Evidence) asciiJSON() string {
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(string(encode(e)))) {
		if ' ' <= unit && unit <= '~' {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}
