package replay

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/counter"
	"flakelease/internal/lease"
	"flakelease/internal/mint"
	"flakelease/internal/traces"
	"flakelease/internal/wire"
)

type object = traces.Object

// player is an agent whose clocks, tokens and network are the lines of a trace.
type player struct {
	now      clock.Now
	pool     string
	holder   *lease.Holder
	requests []*lease.Request
	paused   struct {
		window *mint.Window
		seen   mint.Cursor
		run    mint.Run
	}

	counters        *counter.Keeper
	names           []string
	uses            map[string]*use
	counterRequests []*counter.Request
}

// use is a counter as its callers have it.
type use struct {
	stock  counter.Stock
	demand counter.Demand
}

func (p *player) play(t *testing.T, line traces.Line) object {
	if line.Wall != nil {
		p.now.Wall = clock.Wall(*line.Wall)
	}
	if line.Mono != nil {
		p.now.Mono = clock.Mono(*line.Mono)
	}
	switch line.Op {
	case "note":
	case "start":
		p.start(line)
	case "poll":
		return p.poll(line)
	case "reply":
		return p.reply(line)
	case "stop":
		p.holder.Stop(p.now)
		return object{"wake": p.wake()}
	case "mint", "fill":
		return p.mint(line)
	case "mint_load", "mint_plan", "mint_commit":
		return p.mintInSteps(line.Op)
	case "counter_take":
		return p.take(line)
	case "counter_wait":
		demand := &p.open(line.Name).demand
		*demand = counter.Demand{Values: line.Values, IsOneCall: true, Calls: demand.Calls + 1}
	case "counter_contact":
		p.counters.MakeContact()
	case "counter_poll":
		return p.pollCounters()
	case "counter_reply":
		request := p.counterRequests[line.To-1]
		reply := request.Read(answerOf(line))
		return object{"kept": p.counters.OnReply(p.now, request, reply), "failure": nameOf(reply.Failure)}
	default:
		t.Fatalf("line %d: unknown op %q", line.Number, line.Op)
	}
	return nil
}

func (p *player) start(line traces.Line) {
	reserve := 10 * time.Minute
	if line.ReserveMs != nil {
		reserve = clock.Millis(*line.ReserveMs)
	}
	terms := lease.Terms{Holder: line.Holder, Workers: line.Workers, TTL: clock.Millis(line.TTLMs)}
	p.pool, p.holder = line.Pool, lease.NewHolder(terms, line.Seed)
	p.counters, p.uses = counter.NewKeeper(reserve), map[string]*use{}
}

func (p *player) poll(line traces.Line) object {
	out := object{"drew": false, "request": nil}
	request := p.holder.Poll(p.now, func() wire.Token {
		out["drew"] = true
		return wire.Token(line.Token)
	})
	if request != nil {
		p.requests = append(p.requests, request)
		out["request"] = describe(len(p.requests), request.Post(p.pool))
	}
	out["wake"] = p.wake()
	return out
}

func (p *player) reply(line traces.Line) object {
	request := p.requests[line.To-1]
	reply := request.Read(answerOf(line))
	effect := p.holder.OnReply(p.now, request, reply)
	if effect.IsToClone {
		p.counters.RefusedAsClone(p.now)
	}
	names := map[lease.Action]string{lease.Nothing: "nothing", lease.Install: "installed",
		lease.Extend: "extended", lease.Adopt: "adopted", lease.Lose: "lost", lease.Reject: "rejected"}
	return object{"effect": names[effect.Action], "failure": nameOf(reply.Failure), "clone": effect.IsToClone,
		"wake": p.wake()}
}

func (p *player) wake() any {
	if at, running := p.holder.WakeAt(); running {
		return at
	}
	return nil
}

func (p *player) mint(line traces.Line) object {
	window, run, halt := p.holder.Generator.Claim(max(line.Count, 1), func() clock.Now { return p.now })
	if halt.Cause != mint.None {
		return describeHalt(halt)
	} else if line.Op == "mint" {
		return describeID(window, run)
	}
	ids, hash := make([]int64, run.Len), uint64(0)
	window.Write(run, ids)
	for _, id := range ids {
		hash = (hash*31 + uint64(id)) % (1 << 63)
	}
	return object{"count": run.Len, "first": fmt.Sprint(ids[0]), "last": fmt.Sprint(ids[run.Len-1]),
		"hash": fmt.Sprint(hash)}
}

func (p *player) mintInSteps(op string) object {
	var halt mint.Halt
	switch paused := &p.paused; op {
	case "mint_load":
		if paused.window = p.holder.Generator.Current(); paused.window == nil {
			halt.Cause = mint.NoLease
		} else {
			paused.seen = paused.window.Load()
		}
	case "mint_plan":
		paused.run, halt = paused.window.Plan(paused.seen, p.now, 1)
	case "mint_commit":
		if paused.window.Commit(paused.seen, paused.run) {
			return describeID(paused.window, paused.run)
		}
	}
	if halt.Cause != mint.None {
		return describeHalt(p.holder.Generator.Explain(halt))
	}
	return object{}
}

func (p *player) open(name string) *use {
	if p.uses[name] == nil {
		p.uses[name], p.names = new(use), append(p.names, name)
		slices.Sort(p.names)
		p.counters.Open(p.now, name, &p.uses[name].stock)
	}
	return p.uses[name]
}

func (p *player) take(line traces.Line) object {
	it := p.open(line.Name)
	var first, count uint64
	if line.Most > 1 {
		first, count = it.stock.Take(line.Most)
	} else if value, ok := it.stock.TakeOne(); ok {
		first, count = value, 1
	}
	out := object{"first": fmt.Sprint(first), "count": count, "held": it.stock.Held()}
	it.demand = counter.Demand{Calls: it.demand.Calls}
	if count == 0 {
		out["first"], it.demand = nil, counter.Demand{Values: line.Most, Calls: it.demand.Calls + 1}
	}
	return out
}

func (p *player) pollCounters() object {
	sent := []object{}
	send := func(request *counter.Request) {
		if request != nil {
			p.counterRequests = append(p.counterRequests, request)
			sent = append(sent, describe(len(p.counterRequests), request.Post()))
		}
	}
	send(p.counters.PollContact(p.now))
	for _, name := range p.names {
		send(p.counters.PollCounter(p.now, name, func() counter.Demand { return p.uses[name].demand }))
	}
	return object{"requests": sent}
}

func answerOf(line traces.Line) wire.Answer {
	if line.Status == 0 {
		return wire.Answer{Lost: wire.Failf(wire.Unreachable, "the connection failed")}
	}
	return wire.Answer{Status: line.Status, Stamp: wire.Stamp(line.Stamp), Body: []byte(line.Body)}
}

func describe(n int, post wire.Post) object {
	out := object{"n": n, "method": "POST", "path": post.Path, "body": string(post.Body), "evidence": nil}
	if post.Evidence != "" {
		out["evidence"] = post.Evidence
	}
	return out
}

func describeID(window *mint.Window, run mint.Run) object {
	return object{"id": fmt.Sprint(window.IDAt(run.First)), "epoch": window.Epoch()}
}

func describeHalt(halt mint.Halt) object {
	out := object{"error": halt.Cause.String()}
	if halt.Cause == mint.ClockBehind || halt.Cause == mint.TickUsedUp {
		out["ms"] = halt.Delay.Milliseconds()
	}
	return out
}

// nameOf names a failure as the traces do. The agent itself keeps a code that it does not know.
func nameOf(failure *wire.Failure) any {
	switch {
	case failure == nil:
		return nil
	case failure.Kind != wire.Refused:
		return "unreachable"
	case failure.IsVerdict() || failure.Has(wire.NotYet, "overloaded", "unavailable", "lease_lost", "clock_behind"):
		return failure.Code
	}
	return "unknown"
}
