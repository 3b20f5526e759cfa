//! Prints text that others wrote.

use std::fmt::{self, Display, Write as _};
use std::io::Write as _;

/// Text from a file or a cluster, with whatever a terminal would act on or hide spelled out.
pub struct Inert<'a>(pub &'a str);

impl Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '"' | '\'' | '\\' => f.write_char(letter),
            _ if letter.is_alphanumeric() => f.write_char(letter),
            _ => letter.escape_debug().fmt(f),
        })
    }
}

pub fn warn(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "Warning: {}", Inert(&line.to_string()));
}
