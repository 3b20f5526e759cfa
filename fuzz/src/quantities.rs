//! A quantity keeps its amount in every spelling, and floating point agrees about that amount.

use coracle_object::Quantity;
use coracle_object::quantity::{Notation, canonical};

pub fn fuzz(text: &str) {
    let (first, second) = text.split_once(' ').unwrap_or((text, "1"));
    let (Some(a), Some(b)) = (read(first), read(second)) else { return };
    if let Some(nanos) = a.nanos().checked_add(b.nanos()) {
        assert_eq!(((a + b).nanos(), a + b - b), (nanos, a));
    }
}

fn read(text: &str) -> Option<Quantity> {
    assert_eq!(canonical(text).err(), text.parse::<Quantity>().err());
    let (quantity, spelled) = (text.parse::<Quantity>().ok()?, canonical(text).ok()?);
    assert_eq!(spelled.parse(), Ok(quantity), "as {spelled}");
    assert_eq!(quantity.to_string().parse(), Ok(quantity));
    assert_eq!(canonical(&spelled).as_ref(), Ok(&spelled));

    let rounding = quantity.rounded_to_millis().nanos().abs() - quantity.nanos().abs();
    assert!((0..1_000_000).contains(&rounding));
    if let Some(estimate) = estimate(text, quantity.notation()) {
        let error = (quantity.nanos() as f64 - estimate * 1e9).abs();
        assert!(error <= 1.0 + estimate.abs() * 1e-3, "{quantity} is not about {estimate}");
    }
    Some(quantity)
}

fn estimate(text: &str, notation: Notation) -> Option<f64> {
    let place = |suffix: &str, letters: &str| letters.find(suffix.chars().next()?).map(|place| place as i32);
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    if suffix.is_empty() || notation == Notation::Exponent {
        return text.parse().ok();
    }
    let number: f64 = number.parse().ok()?;
    Some(if suffix.ends_with('i') {
        (number * 1024_f64.powi(place(suffix, " KMGTPE")?)).clamp(-i64::MAX as f64, i64::MAX as f64)
    } else {
        number * 1000_f64.powi(place(suffix, "num kMGTPE")? - 3)
    })
}
