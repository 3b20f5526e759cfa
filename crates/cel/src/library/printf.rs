//! `'%d items'.format([n])`.

use super::conversions::{spelled, spelled_double};
use super::strings::quoted;
use super::table::*;
use crate::meter::Meter;

/// More digits than any double has after its point.
const MAX_PRECISION: usize = 1100;

enum Piece<'a> {
    Text(&'a str),
    Clause { verb: char, precision: usize },
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Outcome<Piece<'_>>> {
    std::iter::from_fn(move || {
        let piece = (!rest.is_empty()).then(|| first_piece(rest))?;
        rest = piece.as_ref().map_or("", |(_, rest)| rest);
        Some(piece.map(|(piece, _)| piece))
    })
}

fn first_piece(template: &str) -> Outcome<(Piece<'_>, &str)> {
    let Some(clause) = template.strip_prefix('%') else {
        let (text, rest) = template.split_at(template.find('%').unwrap_or(template.len()));
        return Ok((Piece::Text(text), rest));
    };
    if let Some(rest) = clause.strip_prefix('%') {
        return Ok((Piece::Text("%"), rest));
    }
    let (precision, rest) = match clause.strip_prefix('.') {
        Some(rest) => rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count()),
        None => ("6", clause),
    };
    let precision = precision.parse().ok().filter(|precision| *precision <= MAX_PRECISION);
    match (rest.chars().next().filter(|verb| "sdfebxXo".contains(*verb)), precision) {
        (Some(verb), Some(precision)) => Ok((Piece::Clause { verb, precision }, &rest[1..])),
        _ => Err(failed!("could not parse formatting clause \"{template:.8}\"")),
    }
}

fn check_clause(verb: char, kind: Kind) -> Outcome<()> {
    use Kind::*;
    let is_suited = match kind {
        Dyn => true,
        Int | Uint => "sdbxXo".contains(verb),
        Double => "sfe".contains(verb),
        Text => "sfexX".contains(verb),
        Bytes => "sxX".contains(verb),
        Bool => "sb".contains(verb),
        Null | Duration | Timestamp | List | Map | Type => verb == 's',
        _ => false,
    };
    if is_suited { Ok(()) } else { Err(unsuited(verb, kind)) }
}

fn unsuited(verb: char, kind: Kind) -> EvalError {
    failed!("error during formatting: %{verb} cannot be used on a value of type {}", kind.name())
}

/// Whether there is one argument for each clause, and of a kind that suits it.
pub(crate) fn check_template(template: &str, kinds: &[Kind]) -> Outcome<()> {
    let mut kinds = kinds.iter();
    for piece in pieces(template) {
        if let Piece::Clause { verb, .. } = piece? {
            check_clause(verb, *kinds.next().ok_or_else(|| failed!("too few arguments supplied to string.format"))?)?;
        }
    }
    kinds.next().map_or(Ok(()), |_| Err(failed!("too many arguments supplied to string.format")))
}

pub(super) fn format(call: &Call<'_>) -> Outcome {
    let mut printer = Printer { printed: String::new(), meter: call.meter };
    let (args, mut used) = (call.list(1)?, 0);
    for piece in pieces(call.text(0)?) {
        match piece? {
            Piece::Text(text) => printer.push(text)?,
            Piece::Clause { verb, precision } => {
                printer.clause(verb, precision, &args.get(used, call.meter)?)?;
                used += 1;
            }
        }
    }
    Ok(printer.printed.into())
}

struct Printer<'a> {
    printed: String,
    meter: &'a Meter<'a>,
}

impl Printer<'_> {
    fn push(&mut self, text: &str) -> Outcome<()> {
        self.meter.exert(8 + text.len() * 4).map(|()| self.printed.push_str(text))
    }

    fn clause(&mut self, verb: char, precision: usize, value: &Val) -> Outcome<()> {
        check_clause(verb, value.kind())?;
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let text = match (verb, value) {
            ('s', Val::List(_) | Val::Map(_) | Val::Null | Val::Type(_)) => return self.literal(value),
            ('s' | 'd', _) => spelled(value)?.into(),
            ('f' | 'e', Val::Double(number)) => english(*number, verb, precision),
            ('f' | 'e', Val::Text(name)) => match name.as_str() {
                "NaN" | "Infinity" | "-Infinity" => english(name.parse().unwrap_or(f64::NAN), verb, precision),
                _ => return Err(unsuited(verb, Kind::Text)),
            },
            (_, Val::Int(number)) => in_radix(*number < 0, number.unsigned_abs(), verb),
            (_, Val::Uint(number)) => in_radix(false, *number, verb),
            (_, Val::Bool(flag)) => u8::from(*flag).to_string(),
            (_, Val::Text(text)) => hex(text.as_bytes()),
            (_, Val::Bytes(bytes)) => hex(bytes),
            _ => return Err(unsuited(verb, value.kind())),
        };
        self.push(&if verb == 'X' { text.to_ascii_uppercase() } else { text })
    }

    /// A value as an expression would write it.
    fn literal(&mut self, value: &Val) -> Outcome<()> {
        match value {
            Val::List(list) => {
                self.push("[")?;
                for index in 0..list.len() {
                    self.push(if index == 0 { "" } else { ", " })?;
                    self.literal(&list.get(index, self.meter)?)?;
                }
                self.push("]")
            }
            Val::Map(map) => {
                self.push("{")?;
                for (index, (spelling, key)) in self.sorted(map.keys(self.meter)?)?.iter().enumerate() {
                    self.push(&format!("{}{spelling}:", if index == 0 { "" } else { ", " }))?;
                    self.literal(&map.value(key, self.meter)?)?;
                }
                self.push("}")
            }
            scalar => self.push(&scalar_literal(scalar)?),
        }
    }

    fn sorted(&self, keys: impl Iterator<Item = Val>) -> Outcome<Vec<(String, Val)>> {
        let spell = |key: Val| self.meter.exert(64 + key.bytes()).and_then(|()| Ok((scalar_literal(&key)?, key)));
        let mut keys = keys.map(spell).collect::<Outcome<Vec<_>>>()?;
        keys.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(keys)
    }
}

fn scalar_literal(value: &Val) -> Outcome<String> {
    check_clause('s', value.kind())?;
    Ok(match value {
        Val::Null => "null".into(),
        Val::Type(kind) => kind.name().into(),
        Val::Double(number) if number.is_finite() => format!("{number:.6}"),
        Val::Double(number) => quoted(&spelled_double(*number)),
        Val::Text(text) => quoted(text),
        Val::Bytes(_) => format!("b{}", quoted(&spelled(value)?)),
        Val::Duration(_) => format!("duration(\"{}\")", spelled(value)?),
        Val::Timestamp(_) => format!("timestamp(\"{}\")", spelled(value)?),
        _ => spelled(value)?.into(),
    })
}

fn in_radix(is_negative: bool, magnitude: u64, verb: char) -> String {
    let sign = if is_negative { "-" } else { "" };
    match verb {
        'b' => format!("{sign}{magnitude:b}"),
        'o' => format!("{sign}{magnitude:o}"),
        _ => format!("{sign}{magnitude:x}"),
    }
}

/// Upstream prints doubles as an American typesetter would, and takes the precision of `%e` for a width.
fn english(number: f64, verb: char, precision: usize) -> String {
    let sign = if number < 0.0 { "-" } else { "" };
    let digits = match verb {
        _ if number.is_nan() => "NaN".into(),
        _ if number.is_infinite() => "∞".into(),
        'f' => with_thousands(&format!("{:.precision$}", number.abs())),
        _ => with_superscript(&format!("{:.6e}", number.abs())),
    };
    format!("{:>1$}", format!("{sign}{digits}"), if verb == 'e' { precision } else { 0 })
}

fn with_thousands(digits: &str) -> String {
    let mut grouped = digits.to_owned();
    let whole = digits.find('.').unwrap_or(digits.len());
    (1..whole).rev().skip(2).step_by(3).for_each(|at| grouped.insert(at, ','));
    grouped
}

fn with_superscript(scientific: &str) -> String {
    let (digits, power) = scientific.split_once('e').unwrap_or_default();
    let (sign, power) = power.strip_prefix('-').map_or(("", power), |power| ("⁻", power));
    let raised = |digit: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize);
    format!("{digits}×10{sign}{}", format!("{power:0>2}").chars().filter_map(raised).collect::<String>())
}
