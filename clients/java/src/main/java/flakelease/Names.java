package flakelease;

import java.util.regex.Pattern;

/** A pool's or a counter's name goes into a path, where anything else could reach another route. */
final class Names {
    private static final Pattern NAME = Pattern.compile("\\.*+[A-Za-z0-9_.-]++");
    private static final int MAX_QUOTED = 128;

    private Names() {
    }

    static boolean isName(String text) {
        return NAME.matcher(text).matches();
    }

    /** Says that {@code text} is not the name of a {@code thing}. */
    static String complaint(String text, String thing) {
        return Json.quote(text.substring(0, Math.min(text.length(), MAX_QUOTED))) + " is not a "
                + thing + "'s name: use letters, digits, '-', '_' and '.'";
    }
}
