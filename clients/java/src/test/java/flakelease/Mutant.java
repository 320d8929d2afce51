package flakelease;

import java.util.List;

/** An edit of the source that takes out one safeguard of clients/traces/README.md. */
final class Mutant {
    static final List<Mutant> ALL = List.of(
            new Mutant("MintFloor", "Generator",
                    "Math.max(window.floor, window.above)", "window.above"),
            new Mutant("MintCeiling", "Generator", "tick >= window.ceiling", "false"),
            new Mutant("MintDeadline", "Generator", "mono >= window.deadline", "false"),
            new Mutant("MintMonotonic", "Generator", "tick < last", "false"),
            new Mutant("ExtendOnAck", "Leaseholder", "Request request = keeper.send(now, source);",
                    "Request request = keeper.send(now, source);"
                    + "if (request != null && request.kind == Request.Kind.RENEW) {"
                    + "generator.extend(now.wall + keeper.ttl() / 1000000,"
                    + "now.mono + keeper.ttl()); }"),
            new Mutant("MatchReply", "Keeper", "!isCurrent(request, reply)", "false"),
            new Mutant("FreshToken", "Keeper", "        drawn = null;\n        schedule.restart",
                    "schedule.restart"),
            new Mutant("SealBeforeRelease", "Leaseholder",
                    "generator.finish();\n        keeper.stop", "keeper.stop"),
            new Mutant("SealOnLoss", "Leaseholder", "generator.seal();", ""),
            new Mutant("NextLeaseAboveLast", "Generator",
                    "above = last == Space.NONE ? old.above : last + 1;", ""),
            new Mutant("RotateToken", "Keeper", "return stamp != null;", "return false;"),
            new Mutant("ReplyAges", "Keeper", "limit >= lease.notAfter", "true"),
            new Mutant("DropClaim", "LeaseRecord", "claimsWindow = false;", ""),
            new Mutant("CounterContact", "CounterKeeper",
                    "stamp = newStamp == null ? stamp : newStamp;",
                    "stamp = newStamp == null ? stamp : newStamp; if (true) return;"),
            new Mutant("DropOnClone", "CounterKeeper",
                    "refusedAsClone(Now now) {\n        dropSegments(now);",
                    "refusedAsClone(Now now) {"),
            new Mutant("DropOnSuspend", "CounterKeeper", "> SUSPEND_AFTER", "< 0"),
            new Mutant("DropOldAnswers", "CounterKeeper",
                    "request.serial <= droppedThrough", "false"));

    final String safeguard;
    final String file;
    private final String text;
    private final String replacement;

    private Mutant(String safeguard, String type, String text, String replacement) {
        this.safeguard = safeguard;
        this.file = type + ".java";
        this.text = text;
        this.replacement = replacement;
    }

    String applyTo(String source) {
        int at = source.indexOf(text);
        if (at < 0 || at != source.lastIndexOf(text)) {
            throw new IllegalStateException(file + " must have this text exactly once: " + text);
        }
        return source.replace(text, replacement);
    }
}
