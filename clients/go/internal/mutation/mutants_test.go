//go:build mutation

package mutation

// edit replaces the one occurrence of old in a file under internal/.
type edit struct{ file, old, new string }

// mutants says how to remove each safeguard that the traces' README lists.
var mutants = map[string][]edit{
	"MintFloor":     {{"mint/window.go", "max(w.floor, w.above)", "w.above"}},
	"MintCeiling":   {{"mint/window.go", "case tick >= w.ceilingTick():", "case false:"}},
	"MintDeadline":  {{"mint/window.go", "if now.Mono >= w.Deadline() {", "if false {"}},
	"MintMonotonic": {{"mint/window.go", "case used && tick < last:", "case false:"}},
	"ExtendOnAck": {{"lease/holder.go", "request := h.keeper.send(now, draw)", `request := h.keeper.send(now, draw)
		if request != nil && request.Call == Renew {
			h.Generator.Extend(now.Wall.Add(h.TTL()), now.Mono.Add(h.TTL()))
		}`}},
	"MatchReply":        {{"lease/replies.go", "if !k.isCurrent(request, reply) {", "if false {"}},
	"FreshToken":        {{"lease/keeper.go", "acquiring, tokens{}", "acquiring, tokens{present: k.tokens.present}"}},
	"SealBeforeRelease": {{"lease/holder.go", "h.Generator.Finish()\n\th.keeper.stop(", "h.keeper.stop("}},
	"SealOnLoss": {
		{"lease/holder.go", "h.Generator.Seal()", ""},
		{"mint/generator.go", "old.seal()", ""},
	},
	"NextLeaseAboveLast": {{"mint/window.go", "max(w.floor, w.above)", "w.floor"}},
	"RotateToken":        {{"lease/replies.go", `return reply.Stamp != ""`, "return false"}},
	"ReplyAges":          {{"lease/replies.go", "case limit >= lease.NotAfter:", "case true:"}},
	"DropClaim":          {{"lease/record.go", "r.claimsWindow = false", ""}},
	"CounterContact": {
		{"counter/keeper.go", "k.contact = &retry{due: now.Mono.Add(contactEvery - contactEvery/10)}", ""},
	},
	"DropOnClone":    {{"counter/keeper.go", "{ k.dropSegments(now) }", "{}"}},
	"DropOnSuspend":  {{"counter/keeper.go", "k.hasPolled && gap > suspendAfter", "false && gap > suspendAfter"}},
	"DropOldAnswers": {{"counter/keeper.go", "request.Serial <= k.droppedThrough || ", ""}},
}

// A Go program cannot fork and go on running, so there is no such safeguard to remove.
const needsFork = "DropOnFork"
