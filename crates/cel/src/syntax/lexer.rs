use super::{Fault, fault, quoted};
use crate::value::Val;

#[derive(Clone)]
pub(super) enum Token<'a> {
    Literal(Val),
    /// Without its sign, since only a negative one may reach 2^63.
    Integer(u64),
    Word(&'a str),
    Symbol(&'static str),
    End,
}

/// Each comes before any that it begins with.
const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

const RESERVED: [&str; 21] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

pub fn is_reserved(word: &str) -> bool {
    RESERVED.contains(&word)
}

/// Each token with the byte at which it starts.
pub(super) fn tokens(source: &str) -> Result<Vec<(usize, Token<'_>)>, Fault> {
    let mut tokens = Vec::new();
    let mut rest = source;
    loop {
        rest = rest.trim_ascii_start();
        let at = source.len() - rest.len();
        if rest.is_empty() {
            return Ok(tokens);
        } else if rest.starts_with("//") {
            rest = rest.trim_start_matches(|character| character != '\n');
        } else {
            let (token, tail) = token(rest).or_else(|flaw| fault(at, format!("Syntax error: {flaw}")))?;
            tokens.push((at, token));
            rest = tail;
        }
    }
}

fn token(text: &str) -> Result<(Token<'_>, &str), &'static str> {
    if text.strip_prefix('.').unwrap_or(text).starts_with(|first: char| first.is_ascii_digit()) {
        return number(text);
    }
    let (word, rest) = split_while(text, |byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    if rest.starts_with(['"', '\'']) && ["", "r", "b", "br"].iter().any(|prefix| word.eq_ignore_ascii_case(prefix)) {
        return quoted::read(word, rest).map(|(value, rest)| (Token::Literal(value), rest));
    }
    let token = match word {
        "" => {
            let symbol = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)).ok_or("unexpected character")?;
            return Ok((Token::Symbol(symbol), &text[symbol.len()..]));
        }
        "in" => Token::Symbol("in"),
        "null" => Token::Literal(Val::Null),
        "true" | "false" => Token::Literal(Val::Bool(word == "true")),
        _ => Token::Word(word),
    };
    Ok((token, rest))
}

fn number(text: &str) -> Result<(Token<'_>, &str), &'static str> {
    let (radix, (digits, rest)) = match text.strip_prefix("0x") {
        Some(hex) => (16, split_while(hex, u8::is_ascii_hexdigit)),
        None => (10, split_while(text, u8::is_ascii_digit)),
    };
    let after_fraction = rest.strip_prefix('.').and_then(skip_digits).unwrap_or(rest);
    let exponent = after_fraction.strip_prefix(['e', 'E']).map(|tail| tail.strip_prefix(['+', '-']).unwrap_or(tail));
    let after_double = exponent.and_then(skip_digits).unwrap_or(after_fraction);
    if after_double.len() < rest.len() {
        let double = text[..text.len() - after_double.len()].parse().ok().filter(|double: &f64| double.is_finite());
        return Ok((Token::Literal(Val::Double(double.ok_or("invalid double literal")?)), after_double));
    }
    let magnitude = u64::from_str_radix(digits, radix).map_err(|_| "invalid int literal")?;
    Ok(match rest.strip_prefix(['u', 'U']) {
        Some(rest) => (Token::Literal(Val::Uint(magnitude)), rest),
        None => (Token::Integer(magnitude), rest),
    })
}

fn skip_digits(text: &str) -> Option<&str> {
    let (digits, rest) = split_while(text, u8::is_ascii_digit);
    (!digits.is_empty()).then_some(rest)
}

fn split_while(text: &str, belongs: fn(&u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(belongs).count())
}
