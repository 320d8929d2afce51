package flakelease;

/** What the generator must do after a reply. */
final class Effect {
    static final Effect NONE = new Effect(Kind.NONE, null, 0, null);
    static final Effect LOSE = new Effect(Kind.LOSE, null, 0, null);

    /** The kind of an effect. */
    enum Kind {
        NONE,
        INSTALL,
        EXTEND,
        /** The installed lease goes on as this one. */
        ADOPT,
        LOSE,
        /** A lease was granted, and is being handed back. */
        REJECT
    }

    final Kind kind;
    /** Its ceiling is the one that the agent may use. */
    final Lease lease;
    final long deadline;
    /** Why a lease is rejected. */
    final String reason;

    private Effect(Kind kind, Lease lease, long deadline, String reason) {
        this.kind = kind;
        this.lease = lease;
        this.deadline = deadline;
        this.reason = reason;
    }

    static Effect of(Kind kind, Lease lease, long deadline) {
        return new Effect(kind, lease, deadline, null);
    }

    static Effect reject(String reason) {
        return new Effect(Kind.REJECT, null, 0, reason);
    }
}
