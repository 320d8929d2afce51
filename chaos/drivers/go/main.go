// The chaos suite's driver for the Go client. docs/chaos-drivers.md has the protocol.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"flakelease"
)

type setting struct{ from, to, rate int64 }

// setClock is the time of day as the last clock request has set it.
type setClock struct {
	setting atomic.Pointer[setting]
	start   time.Time
}

func (c *setClock) Wall() time.Time {
	s := c.setting.Load()
	return time.UnixMilli(s.to + (time.Now().UnixMilli()-s.from)*s.rate/1000)
}

func (c *setClock) Monotonic() time.Duration { return time.Since(c.start) }

type driver struct {
	clock setClock
	agent atomic.Pointer[flakelease.Agent]
}

func main() {
	d := &driver{clock: setClock{start: time.Now()}}
	d.clock.setting.Store(&setting{rate: 1000})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		go d.answer(strings.Fields(lines.Text()))
	}
}

func (d *driver) answer(words []string) {
	tag, request := words[0], words[1]
	numbers, err := d.carryOut(request, words[2:])
	status := "ok"
	var halt *flakelease.MintError
	var empty *flakelease.CounterError
	switch {
	case errors.As(err, &halt):
		status = halt.Code()
	case errors.As(err, &empty):
		status = "none"
	case err != nil:
		log.Fatalf("%s: %v", request, err)
	}
	// One write, so that answers never mix.
	fmt.Println(tag + " " + status + runs(numbers))
}

// carryOut gives the IDs or values that it got, even if it then failed.
func (d *driver) carryOut(request string, args []string) ([]int64, error) {
	agent := d.agent.Load()
	switch request {
	case "clock":
		d.clock.setting.Store(&setting{number(args[0]), number(args[1]), number(args[2])})
		return nil, nil
	case "connect":
		return nil, d.connect(args)
	case "next":
		return repeat(number(args[0]), agent.NextID)
	case "batch":
		ids := make([]int64, number(args[0]))
		if err := agent.Fill(ids); err != nil {
			return nil, err
		}
		return ids, nil
	case "values":
		return repeat(number(args[1]), agent.Counter(args[0]).TryNext)
	case "close":
		return nil, agent.Close()
	}
	return nil, errors.New("there is no such request")
}

func (d *driver) connect(args []string) error {
	config := flakelease.Config{
		Pool:      args[0],
		Holder:    args[1],
		Workers:   int(number(args[2])),
		TTL:       time.Duration(number(args[3])) * time.Millisecond,
		Endpoints: args[5:],
		CAFile:    os.Getenv("DRIVER_CA_FILE"),
		TokenFile: os.Getenv("DRIVER_TOKEN_FILE"),
	}
	if args[4] == "set" {
		config.Clock = &d.clock
	}
	agent, err := flakelease.New(config)
	d.agent.Store(agent)
	return err
}

func repeat(count int64, next func() (int64, error)) (numbers []int64, err error) {
	for range count {
		n, err := next()
		if err != nil {
			return numbers, err
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}

func runs(numbers []int64) string {
	var text strings.Builder
	first := 0
	for i, n := range numbers {
		if i+1 == len(numbers) || numbers[i+1] != n+1 {
			fmt.Fprintf(&text, " %d-%d", numbers[first], n)
			first = i + 1
		}
	}
	return text.String()
}

func number(word string) int64 {
	n, err := strconv.ParseInt(word, 10, 64)
	if err != nil {
		log.Fatal(err)
	}
	return n
}
