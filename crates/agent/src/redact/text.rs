//! Finds credentials in text of any sort, by their shape or by the name before them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{Hide, MARK, is_credential};

/// Where a shape has a group, only that is hidden.
const SHAPES: [&str; 12] = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z)",
    // The end of a key whose start has scrolled out of a log.
    r"(?m:^[A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----",
    r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{2,}\.[A-Za-z0-9_-]*",
    // Tokens whose issuers give them a prefix.
    r"(?:gh[opsur]_|github_pat_|glpat-|xox[abps]-|sk-ant-|sk-proj-|sk_live_|hvs\.|AIza)[A-Za-z0-9_-]{16,}",
    r"://[^ \t\n/:@<]*:([^ \t\n/<]+)@",
    // With a slash in it, which after digits alone would begin the path.
    r#"://[^ \t\n/:@<\[]*:([0-9]*[^ \t\n/@<"0-9][^ \t\n@<"]*)@"#,
    r"[A-Za-z0-9_]:([^ \t\n<]+)@(?:tcp|unix)\(",
    r"<(?i-u:password|secret|token|apikey)>([^<]+)</",
    r"(?:requirepass|masterauth) +([^ \t\n<]+)",
    r"hooks\.slack\.com/services/([A-Za-z0-9/]+)",
    r"[Bb]earer +([A-Za-z0-9._~+/=-]{8,})",
    r"Basic +([A-Za-z0-9+/]{2,}[A-Z0-9][A-Za-z0-9+/]{2,}=*)",
];

/// Escape sequences, control characters but for tabs and line ends, and what hides or reorders text.
const CONTROLS: &str = concat!(
    r"(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|\r+(?<end>\n)?|",
    r"[\x00-\x08\x0b-\x1f\x7f-\x{9f}\x{200b}\x{200e}\x{200f}\x{2028}-\x{202e}\x{2060}-\x{2069}\x{feff}\x{e0000}-\x{e007f}]",
);

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is a pattern")
}

pub fn without_controls(text: &str) -> Cow<'_, str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compiled(CONTROLS));
    match text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        true => text.into(),
        false => PATTERN.replace_all(text, "$end"),
    }
}

pub(super) fn suspects(text: &str) -> Vec<Range<usize>> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compiled(&SHAPES.join("|")));
    let mut found = named_values(text);
    found.extend(super::manifests::secret_values(text));
    if text.len() >= 8 && PATTERN.is_match(text) {
        let matches = PATTERN.captures_iter(text);
        found.extend(matches.filter_map(|groups| groups.iter().flatten().last().map(|part| part.range())));
    }
    found
}

/// Parts that overlap are hidden as one, and one that is already hidden is left alone.
pub(super) fn with_hidden<'a>(text: &'a str, mut parts: Vec<Range<usize>>, hide: Hide<'_>) -> Cow<'a, str> {
    if parts.is_empty() {
        return text.into();
    }
    let marks = text.match_indices(MARK).filter_map(|(start, _)| super::mark_at(text, start));
    let marks = Vec::from_iter(marks);
    parts.retain(|part| {
        let around = marks.get(marks.partition_point(|mark| mark.end <= part.start));
        around.is_none_or(|mark| part.start < mark.start || part.end > mark.end)
    });
    parts.sort_by_key(|part| part.start);
    let (mut result, mut done, mut parts) = (String::new(), 0, parts.into_iter().peekable());
    while let Some(mut part) = parts.next() {
        while let Some(next) = parts.next_if(|next| next.start <= part.end) {
            part.end = part.end.max(next.end);
        }
        result += &text[done..part.start];
        result += &hide(text[part.clone()].as_bytes());
        // Lines keep their places, so that a log's still match their times.
        result.extend(text[part.clone()].matches('\n'));
        done = part.end;
    }
    (result + &text[done..]).into()
}

/// `password=x`, `"token": "x"`, `--api-key x`, and a `value` after the `name` of a credential.
fn named_values(text: &str) -> Vec<Range<usize>> {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    let (mut found, mut done, mut follows_name) = (Vec::new(), 0, false);
    for (at, sign) in text.match_indices([':', '=', ' ']) {
        let Some(before) = text.get(done..at) else { continue };
        let before = if sign == " " { before } else { before.trim_end_matches([' ', '"', '\'', '\\']) };
        let lead = before.trim_end_matches(is_in_name);
        let name = &before[lead.len()..];
        if !name.contains(char::is_alphabetic) || sign == " " && !name.starts_with("--") {
            continue;
        }
        let name_start = done + lead.len();
        done = at + if text[at..].starts_with("=>") { 2 } else { 1 };
        if name == "name" {
            follows_name = is_credential(
                text[done..]
                    .trim_start_matches([' ', '"', '\'', '\\'])
                    .split(|it| !is_in_name(it))
                    .next()
                    .unwrap_or(""),
            );
        } else if std::mem::take(&mut follows_name) && name == "value" || is_credential(name) {
            let margin = text[..name_start].trim_end_matches([' ', '\t', '-']);
            let indent = (margin.is_empty() || margin.ends_with('\n')).then_some(name_start - margin.len());
            let value = value_at(text, done, indent.filter(|_| !name.starts_with('-')));
            let is_next_flag = sign == " " && text[value.clone()].starts_with('-');
            if !value.is_empty() && !is_next_flag {
                done = value.end;
                found.push(value);
            }
        }
    }
    found
}

/// `indent` is given if the name began its line, as in a file of settings. The value may then have spaces.
fn value_at(text: &str, after_sign: usize, indent: Option<usize>) -> Range<usize> {
    let rest = text[after_sign..].trim_start_matches([' ', '\t']);
    let start = text.len() - rest.len();
    if let Some(mark) = super::mark_at(text, start) {
        return mark;
    }
    if let Some(quote) = ["\"", "'", "\\\""].into_iter().find(|quote| rest.starts_with(quote)) {
        let inside = &rest[quote.len()..];
        let is_escaped = |at: usize| (at - inside[..at].trim_end_matches('\\').len()) % 2 == 1;
        let end = inside.match_indices(quote).map(|(at, _)| at).find(|at| !is_escaped(*at));
        let start = start + quote.len();
        return start..start + end.or_else(|| inside.find('\n')).unwrap_or(inside.len());
    }
    let length = match indent {
        // What is nested has names of its own, and a reference is no value.
        _ if rest.starts_with(['{', '['])
            || rest.starts_with("$(")
            || rest.starts_with("${")
            || rest.starts_with("//") =>
        {
            0
        }
        Some(indent) if rest.starts_with(['|', '>']) => block_length(rest, indent),
        // A value on the lines below, or a list of them.
        Some(indent) if rest.starts_with('\n') => {
            let is_value = |line: &&str| {
                !line.starts_with("--")
                    && line.len() - line.trim_start_matches([' ', '-']).len() > indent
                    && !line.contains(": ")
                    && !line.trim_end().ends_with(':')
            };
            let length: usize = rest[1..].split_inclusive('\n').take_while(is_value).map(str::len).sum();
            let values = rest[..=length].trim_end();
            return start + values.len() - values.trim_start().len()..start + values.len();
        }
        Some(_) => rest.lines().next().unwrap_or("").trim_end().len(),
        None => {
            let scheme = ["Bearer ", "Basic "].into_iter().find(|it| rest.starts_with(it)).map_or(0, str::len);
            if let Some(mark) = super::mark_at(text, start + scheme) {
                return mark;
            }
            scheme + rest[scheme..].find([' ', '\t', '\n', ';', '&', '"', '\'']).unwrap_or(rest.len() - scheme)
        }
    };
    start..start + length
}

/// Of the first line, and of those after it that are indented further than `indent`.
pub(super) fn block_length(text: &str, indent: usize) -> usize {
    let is_inside = |line: &str| line.trim().is_empty() || line.len() - line.trim_start().len() > indent;
    let lines = text.split_inclusive('\n').enumerate().take_while(|(at, line)| *at == 0 || is_inside(line));
    text[..lines.map(|(_, line)| line.len()).sum::<usize>()].trim_end().len()
}
