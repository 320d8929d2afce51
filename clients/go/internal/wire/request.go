// Package wire has the bodies and headers that an agent and a cluster exchange.
//
// Answers may gain fields and error codes, so their readers ignore what they do not know.
package wire

import (
	"bytes"
	"encoding/json"

	"flakelease/internal/clock"
)

// Token is 128 random bits in hex, which prove who owns a lease. The empty one means none.
type Token string

// String hides the token, which is a secret.
func (Token) String() string { return "(token)" }

// Acquire asks for a lease. The cluster chooses what is left out.
type Acquire struct {
	Token   Token      `json:"token"`
	Now     clock.Wall `json:"now_ms"`
	Holder  string     `json:"holder,omitempty"`
	Workers uint32     `json:"workers,omitempty"`
	TTLMs   uint64     `json:"ttl_ms,omitempty"`
}

// Renew asks to move a lease's ceiling to one TTL past Now.
type Renew struct {
	Token     Token      `json:"token"`
	NextToken Token      `json:"next_token,omitempty"`
	Now       clock.Wall `json:"now_ms"`
}

// Release closes a lease, and hands back its window after LastUsed, which is nil if it is unused.
type Release struct {
	Token     Token       `json:"token"`
	NextToken Token       `json:"next_token,omitempty"`
	LastUsed  *clock.Wall `json:"last_used_ms"`
}

// MaxSegment is the most values that one segment holds.
const MaxSegment = 1_000_000_000

// TakeSegment asks for Count values of a counter above After. Fewer than Needed are of no use.
type TakeSegment struct {
	Count  uint64  `json:"count"`
	After  *uint64 `json:"after,omitempty,string"`
	Needed uint64  `json:"needed,omitempty"`
}

// Post is a request as it travels. Evidence is the header's value, or empty for no header.
type Post struct {
	Path     string
	Body     []byte
	Evidence string
}

// NewPost encodes a request. Its body is one of this package's, and evidence may be nil.
func NewPost(path string, body any, evidence *Evidence) Post {
	return Post{Path: path, Body: encode(body), Evidence: evidence.Header()}
}

func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic("flakelease: a request holds only strings and numbers: " + err.Error())
	}
	return bytes.TrimSpace(text.Bytes())
}

// IsName says whether a pool's or a counter's name is fit for a path, where anything else could
// reach another route.
func IsName(name string) bool {
	onlyDots := true
	for _, c := range []byte(name) {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !isLetter && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.' {
			return false
		}
		onlyDots = onlyDots && c == '.'
	}
	return !onlyDots
}
