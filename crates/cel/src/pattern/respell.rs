//! The `regex` crate matches as Go does, but reads a pattern differently: to Go, `\d`, `\w`, `\s` and `\b` are
//! ASCII, a stray `{` is a letter, and `[`, `&&` and `--` mean nothing inside a class. So a pattern is spelled anew.

use std::fmt::Write;

use super::PatternError;

const MAX_REPEAT: usize = 1000;
const MAX_GROUP_DEPTH: usize = 32;
pub(super) const MAX_STATES: usize = 200_000;

/// About how many states a Unicode class such as `\pL` needs, to be matched a byte at a time.
const PROPERTY_STATES: usize = 400;

const BAD_ESCAPE: PatternError = PatternError("invalid escape sequence");
const BAD_GROUP: PatternError = PatternError("invalid or unsupported group");
pub(super) const TOO_LARGE: PatternError = PatternError("expression too large");

/// How large a pattern is once its repeats are written out.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// Characters and classes. Each may be tried at each byte of a text.
    pub atoms: usize,
    pub states: usize,
    /// The greatest product of nested repeat counts.
    repeats: usize,
}

impl Size {
    fn atom(states: usize) -> Self {
        Self { atoms: 1, states, repeats: 1 }
    }

    fn and(self, next: Self) -> Self {
        Self {
            atoms: self.atoms + next.atoms,
            states: self.states + next.states,
            repeats: self.repeats.max(next.repeats),
        }
    }

    fn times(self, count: usize) -> Self {
        Self { atoms: self.atoms * count, states: self.states * count, repeats: self.repeats * count }
    }
}

/// What an escape or a character stands for.
enum Atom {
    Character(char),
    /// Its spelling, which serves inside a class too, and its states.
    Class(String, usize),
}

#[derive(Default)]
struct Speller<'a> {
    rest: &'a str,
    spelled: String,
    /// What lies before each group that is open.
    enclosing: Vec<Size>,
    /// What the innermost group has so far, but for `last`.
    earlier: Size,
    /// What a repeat would apply to.
    last: Option<Size>,
    ignores_case: bool,
}

pub(super) fn respell(source: &str) -> Result<(String, Size), PatternError> {
    let mut speller = Speller { rest: source, ..Speller::default() };
    while !speller.rest.is_empty() {
        speller.step()?;
        if speller.so_far().states > MAX_STATES {
            return Err(TOO_LARGE);
        }
    }
    let size = speller.so_far();
    if speller.enclosing.is_empty() { Ok((speller.spelled, size)) } else { Err(PatternError("missing closing )")) }
}

impl<'a> Speller<'a> {
    fn step(&mut self) -> Result<(), PatternError> {
        const VERBATIM: [(&str, &str); 7] = [
            (".", "."),
            ("^", "^"),
            ("$", "$"),
            (r"\A", r"\A"),
            (r"\z", r"\z"),
            (r"\b", r"(?-u:\b)"),
            (r"\B", r"(?-u:\B)"),
        ];
        if let Some((length, count)) = repeat(self.rest) {
            return self.repeat(length, count);
        } else if self.take("(") {
            return self.open_group();
        } else if self.take(")") {
            let inner = self.so_far().and(Size::atom(1));
            self.earlier = self.enclosing.pop().ok_or(PatternError("unexpected )"))?;
            self.last = None;
            self.add(")", Some(inner));
        } else if self.take("|") {
            self.add("|", None);
            self.earlier.states += 1;
        } else if self.take("[") {
            let (class, states) = self.class()?;
            self.add(&class, Some(Size::atom(states)));
        } else if self.take(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|character| self.add(&literal(character), Some(Size::atom(1))));
        } else if let Some((_, spelling)) = VERBATIM.iter().find(|(symbol, _)| self.take(symbol)) {
            self.add(spelling, Some(Size::atom(8)));
        } else {
            match self.atom()? {
                Atom::Character(character) => self.add(&literal(character), Some(Size::atom(1))),
                Atom::Class(class, states) => self.add(&class, Some(Size::atom(states))),
            }
        }
        Ok(())
    }

    fn so_far(&self) -> Size {
        self.earlier.and(self.last.unwrap_or_default())
    }

    fn add(&mut self, spelling: &str, size: Option<Size>) {
        self.spelled.push_str(spelling);
        (self.earlier, self.last) = (self.so_far(), size);
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).inspect(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        characters.next().inspect(|_| self.rest = characters.as_str())
    }

    fn repeat(&mut self, length: usize, count: usize) -> Result<(), PatternError> {
        let (operator, rest) = self.rest.split_at(length + usize::from(self.rest[length..].starts_with('?')));
        let repeated = self.last.ok_or(PatternError("a repeat follows nothing that can be repeated"))?;
        if count > MAX_REPEAT || repeated.repeats * count > MAX_REPEAT {
            return Err(PatternError("invalid repeat count"));
        }
        (self.rest, self.last) = (rest, Some(repeated.times(count.max(1))));
        self.add(operator, None);
        Ok(())
    }

    /// No group captures, since only whole matches are ever asked for.
    fn open_group(&mut self) -> Result<(), PatternError> {
        let mut flags = "";
        if self.take("?P<") || self.take("?<") {
            let is_name =
                |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            self.rest = self.rest.split_once('>').filter(|(name, _)| is_name(name)).ok_or(BAD_GROUP)?.1;
        } else if self.take("?") {
            (flags, self.rest) = self.rest.split_at(self.rest.find(|flag| !"imsU-".contains(flag)).ok_or(BAD_GROUP)?);
            self.ignores_case |= flags.contains('i');
            if self.take(")") {
                self.add(&if flags.is_empty() { String::new() } else { format!("(?{flags})") }, None);
                return Ok(());
            } else if !self.take(":") {
                return Err(BAD_GROUP);
            }
        }
        if self.enclosing.len() == MAX_GROUP_DEPTH {
            return Err(PatternError("expression nests too deeply"));
        }
        self.add(&format!("(?{flags}:"), None);
        self.enclosing.push(std::mem::take(&mut self.earlier));
        Ok(())
    }

    fn class(&mut self) -> Result<(String, usize), PatternError> {
        let mut class = String::from(if self.take("^") { "[^" } else { "[" });
        // The members of a class share most of their states.
        let (mut largest, mut others) = (8, 0);
        while others == 0 || !self.take("]") {
            let states = match self.member()? {
                Atom::Class(spelling, states) => {
                    class.push_str(&spelling);
                    states
                }
                Atom::Character(first) => {
                    let last =
                        if !self.rest.starts_with("-]") && self.take("-") { self.range_end(first)? } else { first };
                    _ = write!(class, "{}-{}", literal(first), literal(last));
                    self.folding(last as usize - first as usize)
                }
            };
            (largest, others) = (largest.max(states), others + 1 + states.min(largest) / 8);
        }
        Ok((class + "]", largest + others))
    }

    /// Folding the case of a range visits each of its characters, which is as slow as building so many states.
    fn folding(&self, characters: usize) -> usize {
        if self.ignores_case { characters / 256 } else { 0 }
    }

    fn range_end(&mut self, first: char) -> Result<char, PatternError> {
        match self.atom()? {
            Atom::Character(last) if last >= first => Ok(last),
            _ => Err(PatternError("invalid character class range")),
        }
    }

    fn member(&mut self) -> Result<Atom, PatternError> {
        const NAMES: [&str; 14] = [
            "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper",
            "word", "xdigit",
        ];
        let is_name = |character: char| character.is_ascii_alphabetic() || character == '^';
        let named = self.rest.strip_prefix("[:").map(|rest| rest.split_at(rest.find(|it| !is_name(it)).unwrap_or(0)));
        let Some((name, rest)) = named.and_then(|(name, rest)| Some((name, rest.strip_prefix(":]")?))) else {
            return self.atom();
        };
        self.rest = rest;
        let is_known = NAMES.contains(&name.strip_prefix('^').unwrap_or(name));
        is_known.then(|| Atom::Class(format!("[:{name}:]"), 8)).ok_or(PatternError("invalid character class name"))
    }

    fn atom(&mut self) -> Result<Atom, PatternError> {
        match self.next().ok_or(PatternError("missing closing ]"))? {
            '\\' => self.escape().ok_or(BAD_ESCAPE),
            character => Ok(Atom::Character(character)),
        }
    }

    fn escape(&mut self) -> Option<Atom> {
        let escaped = self.rest;
        let letter = self.next()?;
        let ascii = |members: &str| match letter.is_ascii_uppercase() {
            true => Some(Atom::Class(format!("[^{members}]"), 8 + self.folding(char::MAX as usize))),
            false => Some(Atom::Class(format!("[{members}]"), 4)),
        };
        let code = match letter {
            'd' | 'D' => return ascii("0-9"),
            's' | 'S' => return ascii(r"\t\n\f\r "),
            'w' | 'W' => return ascii("0-9A-Za-z_"),
            'p' | 'P' => return self.property(letter == 'P'),
            'x' => u32::from_str_radix(self.argument(2).filter(|digits| !digits.starts_with('+'))?, 16).ok()?,
            '0'..='7' => {
                let digits = escaped.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
                self.rest = &escaped[digits..];
                // One digit alone would be a back reference.
                u32::from_str_radix(&escaped[..digits], 8).ok().filter(|code| digits > 1 || *code == 0)?
            }
            'a' | 'f' | 'n' | 'r' | 't' | 'v' => b"\x07\x0c\n\r\t\x0b"["afnrtv".find(letter)?].into(),
            _ => Some(letter).filter(|letter| letter.is_ascii() && !letter.is_ascii_alphanumeric())?.into(),
        };
        char::from_u32(code).map(Atom::Character)
    }

    fn property(&mut self, is_negated: bool) -> Option<Atom> {
        let name = self.argument(1)?;
        let (name, is_negated) = name.strip_prefix('^').map_or((name, is_negated), |name| (name, !is_negated));
        let is_name = name.chars().all(|character| character.is_ascii_alphabetic() || character == '_');
        let spelling = format!(r"\{}{{{name}}}", if is_negated { 'P' } else { 'p' });
        is_name.then(|| Atom::Class(spelling, PROPERTY_STATES + self.folding(1 << 17)))
    }

    /// What is in braces, or else the next `length` bytes.
    fn argument(&mut self, length: usize) -> Option<&'a str> {
        let (argument, rest) =
            if self.take("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(length) }?;
        self.rest = rest;
        Some(argument)
    }
}

/// The length of the repeat that begins `text`, and the greater of its counts. A `{` that begins none is a letter.
fn repeat(text: &str) -> Option<(usize, usize)> {
    if text.starts_with(['*', '+', '?']) {
        return Some((1, 1));
    }
    let inside = text.strip_prefix('{')?;
    let (counts, rest) = inside.split_at(inside.find(|it: char| !it.is_ascii_digit() && it != ',')?);
    let count = |digits: &str| digits.parse::<usize>().ok().filter(|_| digits == "0" || !digits.starts_with('0'));
    let greater = match counts.split_once(',') {
        Some((least, "")) => count(least)?,
        Some((least, most)) => count(least)?.max(count(most)?),
        None => count(counts)?,
    };
    rest.starts_with('}').then_some((counts.len() + 2, greater))
}

fn literal(character: char) -> String {
    if character.is_ascii_alphanumeric() { character.into() } else { format!(r"\x{{{:x}}}", u32::from(character)) }
}
