package flakelease;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads and writes JSON. A value is a {@code Map}, a {@code List}, a {@code String}, a
 * {@code Boolean} or null. A whole number is read as a {@code BigInteger}, and any other as a
 * {@code Double}. Malformed text is an {@link IllegalArgumentException}.
 */
final class Json {
    private static final int MAX_DEPTH = 128;
    /** More than any 64-bit number has. Reading a huge one exactly would take quadratic time. */
    private static final int MAX_DIGITS = 40;
    private static final Pattern NUMBER =
            Pattern.compile("-?(?:0|[1-9][0-9]*+)((?:\\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)");
    private static final String ESCAPED = "\"\\\b\f\n\r\t/";
    private static final String ESCAPES = "\"\\bfnrt/";
    private static final String HEX = "0123456789abcdef";

    private final String text;
    private final Matcher number;
    private int at;

    private Json(String text) {
        this.text = text;
        number = NUMBER.matcher(text);
    }

    static Object parse(String text) {
        Json reader = new Json(text);
        Object value = reader.value(0);
        reader.skipSpace();
        reader.require(reader.at == text.length(), "the end");
        return value;
    }

    /** The text of {@code value} in printable ASCII, so that it also fits a header. */
    static String write(Object value) {
        if (value instanceof Map) {
            StringJoiner members = new StringJoiner(",", "{", "}");
            ((Map<?, ?>) value).forEach((key, item) -> members.add(write(key) + ":" + write(item)));
            return members.toString();
        }
        return value instanceof String ? quote((String) value) : String.valueOf(value);
    }

    static String quote(String string) {
        StringBuilder out = new StringBuilder("\"");
        for (char c : string.toCharArray()) {
            int escape = c == '/' ? -1 : ESCAPED.indexOf(c);
            if (escape >= 0) {
                out.append('\\').append(ESCAPES.charAt(escape));
            } else if (c < ' ' || c > '~') {
                out.append("\\u").append(Integer.toHexString(0x10000 | c), 1, 5);
            } else {
                out.append(c);
            }
        }
        return out.append('"').toString();
    }

    /** The number that {@code bits} is when it is read with no sign. */
    static BigInteger unsigned(long bits) {
        return new BigInteger(Long.toUnsignedString(bits));
    }

    private Object value(int depth) {
        require(depth < MAX_DEPTH, "less nesting");
        if (take("{")) {
            return members(depth);
        } else if (take("[")) {
            return items(depth);
        } else if (take("\"")) {
            return string();
        } else if (take("true")) {
            return true;
        } else if (take("false")) {
            return false;
        } else if (take("null")) {
            return null;
        }
        require(number.region(at, text.length()).lookingAt(), "a value");
        at = number.end();
        String digits = number.group();
        if (number.group(1).isEmpty() && digits.length() <= MAX_DIGITS) {
            return new BigInteger(digits);
        }
        return Double.valueOf(digits);
    }

    private Map<String, Object> members(int depth) {
        Map<String, Object> members = new LinkedHashMap<>();
        while (!take("}")) {
            require((members.isEmpty() || take(",")) && take("\""), "a field");
            String name = string();
            require(!members.containsKey(name), "each field once");
            require(take(":"), "a colon");
            members.put(name, value(depth + 1));
        }
        return members;
    }

    private List<Object> items(int depth) {
        List<Object> items = new ArrayList<>();
        while (!take("]")) {
            require(items.isEmpty() || take(","), "a comma");
            items.add(value(depth + 1));
        }
        return items;
    }

    private String string() {
        StringBuilder out = new StringBuilder();
        for (char c = next(); c != '"'; c = next()) {
            out.append(c == '\\' ? escape() : c);
        }
        return out.toString();
    }

    private char escape() {
        char kind = next();
        if (kind != 'u') {
            require(ESCAPES.indexOf(kind) >= 0, "an escape");
            return ESCAPED.charAt(ESCAPES.indexOf(kind));
        }
        int unit = 0;
        for (int i = 0; i < 4; i++) {
            int digit = HEX.indexOf(Character.toLowerCase(next()));
            require(digit >= 0, "a hex digit");
            unit = unit << 4 | digit;
        }
        return (char) unit;
    }

    private char next() {
        require(at < text.length() && text.charAt(at) >= ' ', "the rest of a string");
        return text.charAt(at++);
    }

    private boolean take(String word) {
        skipSpace();
        boolean found = text.startsWith(word, at);
        at += found ? word.length() : 0;
        return found;
    }

    private void skipSpace() {
        while (at < text.length() && " \t\r\n".indexOf(text.charAt(at)) >= 0) {
            at++;
        }
    }

    private void require(boolean holds, String expected) {
        if (!holds) {
            throw new IllegalArgumentException("expected " + expected + " at offset " + at);
        }
    }
}
