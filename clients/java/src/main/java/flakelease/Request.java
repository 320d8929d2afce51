package flakelease;

import java.util.LinkedHashMap;
import java.util.Map;

/** A request about a lease. It is handed back to the keeper with its {@link Reply}. */
final class Request {
    /** What a request asks. */
    enum Kind { ACQUIRE, RENEW, RELEASE }

    final Kind kind;
    /** When it was made, on the monotonic clock. */
    final long sent;
    /** The lease that it is about, unless it asks for one. */
    final long epoch;
    final String token;
    /** Null if it offers none. */
    final String nextToken;
    /** The value of the evidence header, or null. */
    final String evidence;
    private final Map<String, Object> body = new LinkedHashMap<>();

    private Request(Kind kind, Now now, long epoch, String token, String nextToken,
            String evidence) {
        this.kind = kind;
        this.sent = now.mono;
        this.epoch = epoch;
        this.token = token;
        this.nextToken = nextToken;
        this.evidence = evidence;
        with("token", token).with("next_token", nextToken);
    }

    static Request acquire(Now now, String token, Terms terms, String evidence) {
        return new Request(Kind.ACQUIRE, now, 0, token, null, evidence).with("now_ms", now.wall)
                .with("holder", terms.holder).with("workers", terms.workers)
                .with("ttl_ms", terms.ttlMs);
    }

    static Request renew(Now now, long epoch, Tokens tokens, String evidence) {
        return new Request(Kind.RENEW, now, epoch, tokens.token(), tokens.nextToken(), evidence)
                .with("now_ms", now.wall);
    }

    static Request release(Now now, long epoch, Tokens tokens, long lastUsed) {
        Request request =
                new Request(Kind.RELEASE, now, epoch, tokens.token(), tokens.nextToken(), null);
        // The cluster wants this field even when it is null.
        request.body.put("last_used_ms", lastUsed == Times.NONE ? null : (Object) lastUsed);
        return request;
    }

    boolean offersToken() {
        return nextToken != null;
    }

    String path(String pool) {
        String leases = "/v1/pools/" + pool + "/leases";
        String action = kind == Kind.RENEW ? "/renew" : "/release";
        return kind == Kind.ACQUIRE ? leases : leases + "/" + Long.toUnsignedString(epoch) + action;
    }

    String body() {
        return Json.write(body);
    }

    private Request with(String field, Object value) {
        if (value != null) {
            body.put(field, value);
        }
        return this;
    }
}
