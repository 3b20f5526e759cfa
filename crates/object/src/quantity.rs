//! Amounts such as `100m` and `1Gi`.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::{fmt, iter, ops};

use crate::{Text, ToText, Value};

const NANO: i128 = 1_000_000_000;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An exact amount, to nine decimal places and up to 10^29. Arithmetic saturates. Comparison ignores the notation.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `12M`
    #[default]
    Decimal,
    /// `12Mi`
    Binary,
    /// `12e6`
    Exponent,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    // Clients match on the start of this message.
    #[error(
        "is not a quantity: quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
    )]
    Malformed,
    #[error("is too large: a quantity may not pass 1e29")]
    TooLarge,
}

impl Quantity {
    pub const ZERO: Self = Self::from_nanos(0, Notation::Decimal);

    pub const fn from_nanos(nanos: i128, notation: Notation) -> Self {
        Self { nanos, notation }
    }

    pub const fn from_units(units: i64, notation: Notation) -> Self {
        Self::from_nanos(units as i128 * NANO, notation)
    }

    pub const fn from_millis(millis: i64, notation: Notation) -> Self {
        Self::from_nanos(millis as i128 * 1_000_000, notation)
    }

    pub fn nanos(self) -> i128 {
        self.nanos
    }

    pub fn notation(self) -> Notation {
        self.notation
    }

    /// Whole units, rounded away from zero.
    pub fn units(self) -> i64 {
        saturate(self.rounded_to(NANO).nanos / NANO)
    }

    /// Thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        saturate(self.rounded_to_millis().nanos / 1_000_000)
    }

    pub fn rounded_to_millis(self) -> Self {
        self.rounded_to(1_000_000)
    }

    fn rounded_to(self, step: i128) -> Self {
        let steps = self.nanos / step + (self.nanos % step).signum();
        Self { nanos: steps.saturating_mul(step), ..self }
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub fn is_whole(self) -> bool {
        self.nanos % NANO == 0
    }
}

fn saturate(number: i128) -> i64 {
    number.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// A quantity's text, cut up but not yet evaluated.
struct Spelling<'a> {
    negative: bool,
    /// Without leading zeros.
    whole: &'a str,
    fraction: &'a str,
    notation: Notation,
    /// Of 1024 in binary notation, else of ten.
    power: i64,
}

impl<'a> Spelling<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text).trim_start_matches('0'));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i64);
        let (notation, power) = match (position(&DECIMAL_SUFFIXES), position(&BINARY_SUFFIXES)) {
            (Some(at), _) => (Notation::Decimal, at * 3 - 9),
            (_, Some(at)) => (Notation::Binary, at),
            _ => (Notation::Exponent, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
        };
        (!text.is_empty()).then_some(Self { negative: text.starts_with('-'), whole, fraction, notation, power })
    }

    fn evaluate(&self) -> Result<Quantity, ParseError> {
        let (nanos, notation) = if self.notation == Notation::Binary {
            // Binary amounts stop at the largest 64-bit number, and below one unit they turn decimal.
            let most = i128::from(i64::MAX) * NANO;
            let nanos = self.scaled(9, 1 << (10 * self.power)).map_or(most, |nanos| nanos.min(most));
            (nanos, if (1..NANO).contains(&nanos) { Notation::Decimal } else { Notation::Binary })
        } else {
            let nanos = self.scaled(9 + self.power, 1).filter(|nanos| *nanos <= 10_i128.pow(38));
            (nanos.ok_or(ParseError::TooLarge)?, self.notation)
        };
        Ok(Quantity { nanos: if self.negative { -nanos } else { nanos }, notation })
    }

    /// The number × 10^`power` × `factor`, rounded up; `None` if that overflows.
    fn scaled(&self, power: i64, factor: i128) -> Option<i128> {
        let digits = || self.whole.bytes().chain(self.fraction.bytes()).map(|digit| i128::from(digit - b'0'));
        if digits().all(|digit| digit == 0) {
            return Some(0);
        }
        let point = self.whole.len() as i64 + power;
        let above = usize::try_from(point).unwrap_or(0);
        let mut integer = digits().chain(iter::repeat(0)).take(above);
        let integer = integer.try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
        // Long multiplication of what lies below the point, from the last digit up. Rounding each step up is exact.
        let below = (self.whole.len() + self.fraction.len()).saturating_sub(above);
        let carried = digits().rev().take(below).fold(0, |carry, digit| (digit * factor + carry + 9) / 10);
        integer.checked_mul(factor)?.checked_add(carried)
    }

    /// Upstream echoes a spelling that passes its quick test for being canonical, though `1.500` and `+1` pass too.
    fn is_echoed(&self) -> bool {
        let count = self.whole.len() + self.fraction.len();
        if self.notation == Notation::Binary {
            let indivisible = self.whole.parse::<u64>().is_ok_and(|number| number % 8 != 0);
            return self.fraction.is_empty() && count as i64 <= 14 - 3 * self.power && indivisible;
        }
        let scale = self.power - self.fraction.len() as i64;
        let zeros = self.whole.bytes().chain(self.fraction.bytes()).rev().take_while(|digit| *digit == b'0').count();
        !self.whole.is_empty() && count <= 18 && scale >= -9 && scale % 3 == 0 && zeros < 3
    }
}

/// How upstream prints a quantity that it was sent as `text`: `0.1` is `100m`, and `1024Mi` is `1Gi`.
pub fn canonical(text: &str) -> Result<Text, ParseError> {
    let spelling = Spelling::of(text).ok_or(ParseError::Malformed)?;
    let quantity = spelling.evaluate()?;
    Ok(if spelling.is_echoed() { text.into() } else { quantity.to_smolstr() })
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Spelling::of(text).ok_or(ParseError::Malformed)?.evaluate()
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduce = |mut number: i128, base: i128, most: usize| {
            let mut times = 0;
            while number % base == 0 && times < most {
                (number, times) = (number / base, times + 1);
            }
            (number, times)
        };
        match self.notation {
            _ if self.is_zero() => f.write_str("0"),
            // With no suffix it would read back as decimal, and then be spelled another way.
            Notation::Binary if self.nanos % (1024 * NANO) == 0 => {
                let (number, times) = reduce(self.nanos / NANO, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{number}{}", BINARY_SUFFIXES[times])
            }
            Notation::Binary | Notation::Decimal => {
                let (number, times) = reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{number}{}", DECIMAL_SUFFIXES[times])
            }
            Notation::Exponent => match reduce(self.nanos, 1000, usize::MAX) {
                (number, 3) => write!(f, "{number}"),
                (number, times) => write!(f, "{number}e{}", times as i32 * 3 - 9),
            },
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Quantity> for Value {
    fn from(quantity: Quantity) -> Self {
        Self::Text(quantity.to_smolstr())
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

/// A sum keeps the notation of its first term that is not zero.
impl ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let notation = if self.is_zero() { other.notation } else { self.notation };
        Self { nanos: self.nanos.saturating_add(other.nanos), notation }
    }
}

impl ops::AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self { nanos: self.nanos.saturating_neg(), ..self }
    }
}

impl ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, ops::Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_respelled_as_upstream_does() {
        for (text, want) in [
            ("0.1", "100m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("0.5Ki", "512"),
            ("1.5Ki", "1536"),
            ("937.5Ki", "960k"),
            ("0.0001Ki", "102400u"),
            ("1000", "1k"),
            ("1000m", "1"),
            ("1e3", "1e3"),
            ("1e4", "10e3"),
            ("10e-1", "1"),
            ("-0.5", "-500m"),
            ("0Gi", "0"),
            ("0e2147483647", "0"),
            ("1e-2147483648", "1e-9"),
            ("0.0000000001", "1n"),
            ("1.0000000001", "1000000001n"),
            ("9Ei", "9223372036854775807"),
            ("+1", "+1"),
            ("1.500", "1.500"),
            ("1.50", "1500m"),
            (".", "0"),
        ] {
            assert_eq!(canonical(text).as_deref(), Ok(want), "{text}");
        }
    }

    #[test]
    fn bad_quantities_are_refused() {
        for text in ["", "a", "1K", "1 Gi", "1.2.3", "1e", "1e1.5", "1Gii", "5%", "é"] {
            assert_eq!(canonical(text), Err(ParseError::Malformed), "{text}");
        }
        assert_eq!(canonical("1e30"), Err(ParseError::TooLarge));
        assert_eq!(canonical("1e2147483647"), Err(ParseError::TooLarge));
    }

    #[test]
    fn what_is_printed_reads_back_the_same() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let notation = random.choice([Notation::Decimal, Notation::Binary, Notation::Exponent]).unwrap();
            let nanos = (random.i128(-99_999..99_999) << random.u8(..30)) * 10_i128.pow(random.u32(..13));
            let quantity = Quantity::from_nanos(nanos, notation);
            assert_eq!(quantity.to_string().parse(), Ok(quantity));
            assert_eq!(canonical(&quantity.to_string()), Ok(quantity.to_smolstr()));
        }
    }

    #[test]
    fn parts_of_a_unit_round_away_from_zero() {
        let read = |text: &str| text.parse::<Quantity>().unwrap();
        assert_eq!((read("1500u").millis(), read("100m").units(), read("-100m").units()), (2, 1, -1));
        assert_eq!((read("0") + read("1Gi") + read("1073741824")).to_string(), "2Gi");
    }
}
