//! Puts users' text into messages so that it stays text.

use std::{borrow::Cow, fmt::Display};

const LONGEST_QUOTE: usize = 100;
const MOST_NAMED: usize = 5;

/// Quotes `text` with control characters escaped, cut to a length that fits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// Escapes what a terminal would act on, and leaves quotes as they are.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => safe.push(character),
            _ => safe.extend(character.escape_debug()),
        }
    }
    safe
}

/// With `...` for its middle, if it has more than `most` bytes.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(most / 2), text.ceil_char_boundary(text.len() - most / 2));
    format!("{}...{}", &text[..head], &text[tail..]).into()
}

/// `a, b, c, d, e and 2 more`.
pub fn first_few(all: &[impl Display]) -> String {
    let named = joined(all.iter().take(MOST_NAMED), ", ");
    match all.len().saturating_sub(MOST_NAMED) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `1 block`, `2 blocks`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(quoted("a\x1b[2J\n"), r#""a\u{1b}[2J\n""#);
        assert_eq!(escaped("\"a\"\r\u{202e}"), r#""a"\r\u{202e}"#);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(quoted(&"é".repeat(101)), format!("\"{}\"...", "é".repeat(100)));
        assert_eq!(shortened("aéébéée", 8), "aé...ée");
    }
}
