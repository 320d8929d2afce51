package flakelease;

/** What an agent throws when it cannot start, mint, or give a counter's value. */
public abstract class FlakeleaseException extends RuntimeException {
    private static final long serialVersionUID = 1;

    FlakeleaseException(String message, Throwable cause) {
        super(message, cause);
    }

    /** Whether the same call can succeed later, with no help from an operator. */
    public abstract boolean isTemporary();
}
