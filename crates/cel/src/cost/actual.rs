use super::{AUTHORIZATION, Cost, pass, scaled, search, selector};
use crate::meter::{Meter, Outcome};
use crate::value::Val;

impl Cost {
    /// What a call has cost. Upstream prices an operator only if the checker `resolved` it to one overload.
    pub(crate) fn actual(self, resolved: bool, args: &[Val], result: Option<&Val>, meter: &Meter<'_>) -> Outcome<u64> {
        let size = |index: usize| args.get(index).map_or(0, Val::size) as u64;
        let is_text = resolved && matches!(args.first(), Some(Val::Text(_) | Val::Bytes(_)));
        let containment = || pass(2 * size(0)) + if let [_, Val::Text(_)] = args { pass(size(1)) } else { 0 };
        Ok(match (self, args) {
            (Self::Equal | Self::NotEqual, _) => pass(size(0).min(size(1))),
            (Self::Order, _) if is_text => pass(size(0).min(size(1))),
            (Self::Add, _) if is_text => pass(size(0) + size(1)),
            (Self::In, [_, Val::List(_)]) if resolved => size(1),
            (Self::Passes(count), _) => scaled(size(0), 0.1 * count as f64),
            (Self::Copy | Self::Quote | Self::Affix, _) => pass(size(0)),
            (Self::ToBytes, [Val::Text(_)]) | (Self::ToText, [Val::Bytes(_)]) if resolved => pass(size(0)),
            (Self::Contains, _) => pass(size(0)).saturating_mul(pass(size(1))),
            (Self::Matches | Self::Find, _) => search(size(0), size(1)),
            (Self::Replace | Self::Split, _) => scaled(size(0), 0.2),
            (Self::Join, _) => scaled(result.map_or(1, Val::size) as u64, 0.2),
            (Self::Traverse, [whole, ..]) => traversal(whole, meter)?,
            (Self::Pairs(count), _) => 1 + size(0) * size(1) * count,
            (Self::ContainsIp, _) => containment(),
            (Self::ContainsCidr, _) => containment() + pass(size(0)) + 1,
            (Self::Validate, [Val::Format(format), _]) => search(size(1), format.pattern_length),
            (Self::Selector, _) => selector(size(1)),
            (Self::Authorize, _) => AUTHORIZATION,
            _ => 1,
        })
    }
}

fn traversal(value: &Val, meter: &Meter<'_>) -> Outcome<u64> {
    let mut cost = 0;
    match value {
        Val::Text(_) | Val::Bytes(_) => cost = value.bytes() as u64 / 10,
        Val::List(list) => {
            for item in list.items(meter) {
                cost += traversal(&item?, meter)?;
            }
        }
        Val::Map(map) => {
            for key in map.keys(meter)? {
                cost += traversal(&key, meter)? + traversal(&map.value(&key, meter)?, meter)?;
            }
        }
        _ => cost = 1,
    }
    Ok(cost)
}
