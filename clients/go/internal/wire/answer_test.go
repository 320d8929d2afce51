package wire

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestAFieldCountsOnlyByItsExactNameAndOnlyOnce(t *testing.T) {
	const lease = `{"pool":"p","epoch":1,"workers":[1],"holder":"","not_before_ms":5,"not_after_ms":9,"ttl_ms":4,
		"layout":{"fields":"time:41,worker:10,sequence:12","tick_ms":1,"origin_ms":2}}`
	const segment, refusal = `{"first":"5","count":2}`, `{"error":{"code":"not_yet","message":"no"}}`
	asLease := func(a Answer) (any, *Failure) { return a.Lease() }
	asSegment := func(a Answer) (any, *Failure) { return a.Segment() }
	for _, c := range []struct {
		read              func(Answer) (any, *Failure)
		status            int
		body, name, value string
		// The extra field goes after this text.
		after string
	}{
		{asLease, 200, lease, "workers", "[7]", `"ttl_ms":4`},
		{asLease, 200, lease, "not_before_ms", "0", `"ttl_ms":4`},
		{asLease, 200, lease, "origin_ms", "3", `"origin_ms":2`},
		{asSegment, 200, segment, "first", `"1"`, `"count":2`},
		{asLease, 409, refusal, "code", `"lease_closed"`, `"no"`},
	} {
		with := func(name string) (any, *Failure) {
			body := strings.Replace(c.body, c.after, fmt.Sprintf("%s,%q:%s", c.after, name, c.value), 1)
			return c.read(Answer{Status: c.status, Body: []byte(body)})
		}
		want, wantFailure := c.read(Answer{Status: c.status, Body: []byte(c.body)})
		if wantFailure != nil && !wantFailure.Has(NotYet) {
			t.Fatal(wantFailure)
		}
		if got, failure := with(strings.ToUpper(c.name)); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(failure, wantFailure) {
			t.Errorf("with %s in capitals, got %+v and %v", c.name, got, failure)
		}
		if got, failure := with(c.name); failure == nil || failure.Kind != Unreachable {
			t.Errorf("with %s twice, got %+v and %v", c.name, got, failure)
		}
	}
}
