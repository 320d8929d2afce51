//! How IDs are written once other programs have handled them.

/// Takes off the spaces, quotes and brackets around an ID, and a spreadsheet's marks for text
/// (`="1"` and `'1`).
pub(crate) fn unwrap(text: &str) -> &str {
    const PAIRS: [(char, char); 8] = [
        ('"', '"'),
        ('\'', '\''),
        ('`', '`'),
        ('“', '”'),
        ('‘', '’'),
        ('{', '}'),
        ('(', ')'),
        ('<', '>'),
    ];
    let mut text = trim(text);
    text = text.strip_prefix('=').filter(|rest| rest.starts_with('"')).unwrap_or(text);
    while let Some(inner) =
        PAIRS.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close))
    {
        text = trim(inner);
    }
    text.strip_prefix('\'').unwrap_or(text)
}

/// Also trims what cannot be seen: a byte-order mark, and a zero-width space from a web page.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether this is a whole number that has been through floating point: `1.05E+18`, `1,05E+18`
/// or `1050118621198921700.0`.
pub(crate) fn is_float(text: &str) -> bool {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, Some(exponent.trim_start_matches('+'))),
        None => (text, None),
    };
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, "0"));
    is_digits(whole)
        && is_digits(fraction)
        && match exponent {
            Some(exponent) => is_digits(exponent) && exponent.len() <= 3,
            None => whole != mantissa && fraction.bytes().all(|byte| byte == b'0'),
        }
}

/// The start of `text`, short enough to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
