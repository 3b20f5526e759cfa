//! A number of pods, given as a count or as a share such as `"25%"`.

use coracle_api::IntOrText;
use coracle_object::names::{self, Flaw};

/// Any count or percentage that is not negative.
pub(crate) fn count_or_percent(amount: IntOrText<'_>) -> Result<(), Flaw> {
    match amount {
        IntOrText::Int(count) => names::ensure(count >= 0, "must be greater than or equal to 0"),
        IntOrText::Text(_) => names::ensure(percent(amount).is_some(), "must be a number, or a percentage such as 25%"),
    }
}

/// [`count_or_percent`], up to 100%.
pub(crate) fn count_or_share(amount: IntOrText<'_>) -> Result<(), Flaw> {
    count_or_percent(amount)?;
    names::ensure(percent(amount).is_none_or(|percent| percent <= 100), "must not be greater than 100%")
}

/// As upstream has it, text that is no number at all is zero too.
pub(crate) fn is_zero(amount: Option<IntOrText<'_>>) -> bool {
    match amount.unwrap_or(IntOrText::Int(0)) {
        IntOrText::Int(count) => count == 0,
        amount @ IntOrText::Text(text) => percent(amount).or_else(|| text.parse().ok()).unwrap_or(0) == 0,
    }
}

/// Unlike [`IntOrText::percent`], this takes no sign, and any number of digits.
fn percent(amount: IntOrText<'_>) -> Option<i64> {
    let IntOrText::Text(text) = amount else { return None };
    let digits = text.strip_suffix('%').filter(|digits| !digits.is_empty())?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use coracle_api::IntOrText::{Int, Text};

    use super::*;

    #[test]
    fn a_share_is_a_percentage_of_at_most_the_whole() {
        for (amount, want) in [
            (Int(0), [true, true, true]),
            (Int(101), [true, true, false]),
            (Int(-1), [false, false, false]),
            (Text("00%"), [true, true, true]),
            (Text("100%"), [true, true, false]),
            (Text("99999999999999999999%"), [true, false, false]),
            (Text("5"), [false, false, false]),
            (Text("+5%"), [false, false, true]),
            (Text("%"), [false, false, true]),
        ] {
            let judged = [count_or_percent(amount).is_ok(), count_or_share(amount).is_ok(), is_zero(Some(amount))];
            assert_eq!(judged, want, "for {amount}");
        }
    }
}
