//! Writes TOON 4.0, with commas and an indent of two.

use std::fmt::Write;

use coracle_object::Text;
use itertools::Itertools;

use super::Doc;

pub fn encode(root: &Doc) -> String {
    let mut writer = Writer::default();
    match root {
        Doc::List(items) if items.is_empty() => writer.line(0, "[]"),
        Doc::List(items) => writer.list(0, "", items, true),
        Doc::Record(fields) if writer.keyed_table(0, "", fields) => {}
        Doc::Record(fields) => writer.fields(0, fields),
        other => writer.line(0, &scalar(other)),
    }
    writer.text
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The next line begins an item, so a hyphen takes the place of its last indent.
    owes_hyphen: bool,
}

impl Writer {
    fn line(&mut self, depth: usize, content: &str) {
        let start = if self.text.is_empty() { "" } else { "\n" };
        let hyphen = if std::mem::take(&mut self.owes_hyphen) { "- " } else { "" };
        let _ = write!(self.text, "{start}{hyphen:>width$}{content}", width = 2 * depth);
    }

    fn fields(&mut self, depth: usize, fields: &[(Text, Doc)]) {
        for (name, value) in fields {
            let name = key(name);
            match value {
                Doc::List(items) if items.is_empty() => self.line(depth, &format!("{name}: []")),
                Doc::List(items) => self.list(depth, &name, items, true),
                Doc::Record(inner) if self.keyed_table(depth, &name, inner) => {}
                Doc::Record(inner) => {
                    self.line(depth, &format!("{name}:"));
                    self.fields(depth + 1, inner);
                }
                other => self.line(depth, &format!("{name}: {}", scalar(other))),
            }
        }
    }

    fn list(&mut self, depth: usize, name: &str, items: &[Doc], may_be_table: bool) {
        let head = format!("{name}[{}]", items.len());
        if items.iter().all(is_scalar) {
            return self.line(depth, format!("{head}: {}", items.iter().map(scalar).join(",")).trim_end_matches(' '));
        }
        if let Some(columns) = columns(&Vec::from_iter(items)).filter(|_| may_be_table) {
            self.line(depth, &format!("{head}{}:", header(&columns)));
            return items.iter().for_each(|item| self.line(depth + 1, &row(&columns, item)));
        }
        self.line(depth, &format!("{head}:"));
        for item in items {
            match item {
                Doc::Record(fields) if fields.is_empty() => self.line(depth + 1, "-"),
                Doc::Record(fields) => {
                    self.owes_hyphen = true;
                    self.fields(depth + 2, fields);
                }
                Doc::List(inner) => self.list(depth + 1, "- ", inner, false),
                other => self.line(depth + 1, &format!("- {}", scalar(other))),
            }
        }
    }

    /// Writes a record of records that are alike, and says whether it was one.
    fn keyed_table(&mut self, depth: usize, name: &str, fields: &[(Text, Doc)]) -> bool {
        let rows = Vec::from_iter(fields.iter().map(|(_, value)| value));
        let Some(columns) = columns(&rows).filter(|_| rows.len() > 1) else { return false };
        self.line(depth, &format!("{name}[{}:]{}:", rows.len(), header(&columns)));
        for (name, value) in fields {
            self.line(depth + 1, &format!("{}: {}", key(name), row(&columns, value)));
        }
        true
    }
}

/// With no parts, it is a column of scalars.
struct Column<'a> {
    name: &'a str,
    parts: Vec<Column<'a>>,
}

/// `None` unless the rows are records with the same keys, all the way down to scalars.
fn columns<'a>(rows: &[&'a Doc]) -> Option<Vec<Column<'a>>> {
    let first = rows.first()?.fields();
    if first.is_empty() || rows.iter().any(|row| row.fields().len() != first.len()) {
        return None;
    }
    let column = |(at, (name, _)): (usize, &'a (Text, Doc))| {
        let cells: Vec<&Doc> = rows.iter().map(|row| cell(row, at, name)).collect::<Option<_>>()?;
        let parts = if cells.iter().all(|cell| is_scalar(cell)) { Vec::new() } else { columns(&cells)? };
        Some(Column { name, parts })
    };
    first.iter().enumerate().map(column).collect()
}

/// Rows nearly always have their keys in one order, so `at` spares a search.
fn cell<'a>(row: &'a Doc, at: usize, name: &str) -> Option<&'a Doc> {
    row.fields().get(at).filter(|(key, _)| key == name).map(|(_, value)| value).or_else(|| row.get(name))
}

fn header(columns: &[Column<'_>]) -> String {
    match columns {
        [] => String::new(),
        _ => format!("{{{}}}", columns.iter().map(|column| key(column.name) + &header(&column.parts)).join(",")),
    }
}

fn row(columns: &[Column<'_>], value: &Doc) -> String {
    match columns {
        [] => scalar(value),
        _ => {
            let cells = columns.iter().enumerate();
            cells.filter_map(|(at, column)| Some(row(&column.parts, cell(value, at, column.name)?))).join(",")
        }
    }
}

fn is_scalar(value: &Doc) -> bool {
    !matches!(value, Doc::List(_) | Doc::Record(_))
}

fn scalar(value: &Doc) -> String {
    match value {
        Doc::Bool(flag) => flag.to_string(),
        Doc::Int(number) => number.to_string(),
        // Adding zero turns -0 into 0.
        Doc::Float(number) if number.is_finite() => (number + 0.0).to_string(),
        Doc::Text(text) if needs_quotes(text) => quoted(text),
        Doc::Text(text) => text.clone(),
        _ => "null".to_owned(),
    }
}

fn needs_quotes(text: &str) -> bool {
    matches!(text, "" | "true" | "false" | "null")
        || text.starts_with([' ', '-', '#'])
        || text.ends_with(' ')
        || text.contains(|letter| letter < ' ' || ":\"\\[]{},".contains(letter))
        || looks_like_a_number(text)
}

fn looks_like_a_number(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let is_signed = |part: &str| is_digits(part.strip_prefix(['+', '-']).unwrap_or(part));
    is_signed(whole) && is_digits(fraction) && is_signed(exponent)
}

fn key(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'));
    if is_plain { name.to_owned() } else { quoted(name) }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(letter.escape_default()),
            ..' ' => quoted += &format!("\\u{:04x}", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}
