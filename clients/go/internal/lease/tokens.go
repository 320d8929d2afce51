package lease

import (
	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

// Draw gives a new token, or the empty one if the operating system has no random bits.
type Draw func() wire.Token

// drawn is a token, and the clocks just before it was drawn.
type drawn struct {
	token wire.Token
	at    clock.Now
}

// mode says whether requests name the next token.
type mode uint8

const (
	// With offer they do, until a node refuses the field.
	offer mode = iota
	// With withhold they do not.
	withhold
	// With insist they do, and go on through one refusal. Otherwise a balancer that alternates
	// between an old node and a new one would send each kind of request to the wrong node for ever.
	insist
)

// pending is a next token that no answer has confirmed.
type pending struct {
	drawn
	mode mode
	// disputed says whether the present token alone has been refused as wrong.
	disputed bool
}

// tokens are a lease's token, and its rotation.
//
// Each renewal offers a next token, and the cluster then retires the present one. Two copies of an
// agent draw different next tokens, so the cluster renews for one and refuses the other.
//
// The pair stays the same until it is answered, since it may have been applied with the answer
// lost. That holds even after an old node has refused the new field: the agent then asks without
// the next token, but the cluster may already have taken it from an earlier attempt.
type tokens struct {
	present drawn
	next    pending
	// rotates says whether the next renewal offers a new token.
	rotates bool
}

func (t *tokens) isRotating() bool { return t.next.token != "" }

// drawnAt says when the newest token was drawn. Copies of the agent made since then share it.
func (t *tokens) drawnAt() clock.Now {
	if t.isRotating() {
		return t.next.at
	}
	return t.present.at
}

// prepare draws a next token if a renewal needs one, and is not ok if that fails.
func (t *tokens) prepare(at clock.Now, draw Draw) (ok bool) {
	if t.rotates && !t.isRotating() {
		t.next = pending{drawn: drawn{draw(), at}}
		return t.isRotating()
	}
	return true
}

// pair gives the tokens that a request names.
func (t *tokens) pair() (token, next wire.Token) {
	if t.next.mode == withhold {
		return t.present.token, ""
	}
	return t.present.token, t.next.token
}

// matches says whether the answer to request still counts.
func (t *tokens) matches(request *Request) bool {
	if request.Token != t.present.token {
		return false
	}
	if t.isRotating() && !request.OffersToken() {
		// An answer from before the rotation began must not end it.
		return t.next.mode == withhold && request.Sent.Mono >= t.next.at.Mono
	}
	return request.NextToken == t.next.token
}

// renewed takes a renewal that succeeded. It offered the next token or not, and its answer says
// whether the cluster rotates tokens.
func (t *tokens) renewed(offered, rotates bool) {
	t.rotates = rotates
	switch {
	case !t.isRotating():
	case offered:
		t.present, t.next = t.next.drawn, pending{}
	case rotates:
		// An earlier attempt with the pair may still be applied.
		t.next.mode = insist
	default:
		t.next = pending{}
	}
}

// refused takes a refusal, and says whether the lease's token is certainly not ours.
//
// An old cluster that has given our epoch to another lease refuses both kinds of request for ever.
// So once the window has lapsed, a second wrong_token is believed.
func (t *tokens) refused(offered bool, code wire.Code, lapsed bool) (isAnothers bool) {
	switch {
	case t.isRotating() && offered && code == wire.InvalidRequest:
		if t.next.mode == insist {
			t.next.mode = offer
		} else {
			t.next.mode = withhold
		}
		return false
	case t.isRotating() && !offered && code == wire.WrongToken:
		isSecond := t.next.disputed
		t.next.mode, t.next.disputed = insist, true
		return isSecond && lapsed
	}
	return code == wire.WrongToken
}
