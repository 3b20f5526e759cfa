//! The one size limiter. It gives up rows first, and then the insides of what is left, and says what it cut.

use super::{Answer, Doc, Format};
use crate::call::Call;

const LONG_TEXT_BYTES: usize = 1000;
/// When an answer has to lose its insides, text keeps this many bytes for each entry that a collection keeps.
const BYTES_PER_ENTRY: usize = 50;
/// Begins what stands for a part that was left out.
pub(crate) const CUT: &str = "<cut ";

#[derive(Clone, Copy)]
struct Shape {
    /// Of each list at the top.
    rows: usize,
    /// Of each list and record below that.
    entries: usize,
    text_bytes: usize,
}

pub(super) fn fit(answer: &Answer, call: &Call, format: Format) -> String {
    let budget = call.flags.max_bytes();
    // Whoever names a format wants the text that is there.
    let text_bytes = if call.flags.full || answer.format.is_some() { usize::MAX } else { LONG_TEXT_BYTES };
    let attempt = |shape| format.encode(&shaped(answer, call, shape));
    let largest = |most: usize, shape_of: &dyn Fn(usize) -> Shape| {
        let (mut fitting, mut too_many, mut best) = (0, most + 1, None);
        while too_many - fitting > 1 {
            let middle = fitting.midpoint(too_many);
            match attempt(shape_of(middle)) {
                text if text.len() <= budget => (fitting, best) = (middle, Some(text)),
                _ => too_many = middle,
            }
        }
        best
    };
    let with_rows = |rows| Shape { rows, entries: usize::MAX, text_bytes };
    let with_entries = |entries| Shape { rows: 1, entries, text_bytes: text_bytes.min(entries * BYTES_PER_ENTRY) };
    let lengths = answer.fields.iter().map(|(_, value)| if let Doc::List(rows) = value { rows.len() } else { 0 });
    let most_rows = lengths.max().unwrap_or(0).min(budget);
    Some(attempt(with_rows(most_rows)))
        .filter(|text| text.len() <= budget)
        .or_else(|| largest(most_rows, &with_rows))
        .or_else(|| largest(budget / 8, &with_entries))
        .unwrap_or_else(|| {
            let nothing = format!("all of it, since no part fits in {budget} bytes: raise --max-bytes");
            format.encode(&super::record! { "cut": vec![nothing] })
        })
}

fn shaped(answer: &Answer, call: &Call, shape: Shape) -> Doc {
    let (mut fields, mut cuts, mut next, mut lost_insides) = (Vec::new(), Vec::new(), Vec::new(), false);
    for (key, value) in &answer.fields {
        let Doc::List(rows) = value else {
            fields.push((key.clone(), trimmed(value, shape, &mut lost_insides)));
            continue;
        };
        let count = rows.len().min(shape.rows);
        let kept = if answer.keeps_tail { &rows[rows.len() - count..] } else { &rows[..count] };
        fields.push((key.clone(), kept.iter().map(|row| trimmed(row, shape, &mut lost_insides)).collect()));
        match answer.resumes.iter().find(|(list, _)| list == key).and_then(|(_, resume)| resume(count)) {
            Some(words) => {
                cuts.push(format!("{key} after {count} rows"));
                next.push(words);
            }
            None if count < rows.len() => {
                let end = if answer.keeps_tail { "last" } else { "first" };
                cuts.push(format!("{key} to the {end} {count} of {}; raise --max-bytes for more", rows.len()));
            }
            None => {}
        }
    }
    if lost_insides {
        let remedy = if shape.entries == usize::MAX { "add --full" } else { "add --full and raise --max-bytes" };
        cuts.push(format!("long values; {remedy} for them"));
    }
    let next = Vec::from_iter(next.iter().chain(&answer.next).map(|words| call.hint(words)));
    Doc::Record(fields).and(super::record! { "cut": cuts, "next": next }.without_blanks())
}

fn trimmed(value: &Doc, shape: Shape, has_cut: &mut bool) -> Doc {
    let rest =
        |length: usize| (length > shape.entries).then(|| Doc::from(format!("{CUT}{} more>", length - shape.entries)));
    match value {
        Doc::Text(text) if text.len() > shape.text_bytes => {
            *has_cut = true;
            format!("{}{CUT}from {} bytes>", &text[..text.floor_char_boundary(shape.text_bytes)], text.len()).into()
        }
        Doc::List(items) => {
            *has_cut |= items.len() > shape.entries;
            let kept = items.iter().take(shape.entries).map(|item| trimmed(item, shape, has_cut));
            kept.chain(rest(items.len())).collect()
        }
        Doc::Record(fields) => {
            *has_cut |= fields.len() > shape.entries;
            let kept = fields.iter().take(shape.entries).map(|(key, it)| (key.clone(), trimmed(it, shape, has_cut)));
            Doc::Record(kept.chain(rest(fields.len()).map(|rest| ("...".into(), rest))).collect())
        }
        other => other.clone(),
    }
}
