use super::{AUTHORIZATION, Contents, Cost, Extent, Sizer, Step, pass, scaled, search, selector, sum};
use crate::library::Sig;
use crate::types::{Kind, Type};
use crate::value::Val;

/// What is known of an argument before it has a value.
pub(crate) struct Operand<'a> {
    pub ty: &'a Type,
    pub extent: &'a Extent,
    pub literal: Option<&'a Val>,
}

impl Cost {
    /// The most that a call with these `parameters` costs, apart from its arguments, and how large its result can be.
    pub(crate) fn estimate(
        self,
        parameters: &[Sig],
        args: &[Operand<'_>],
        result: &Type,
        sizer: Sizer<'_>,
    ) -> (u64, Extent) {
        let size = |index: usize| args.get(index).map_or(0, |arg| arg.extent.size);
        let takes = |index: usize, kind: Kind| parameters.get(index).is_some_and(|sig| sig.kind() == kind);
        let is_text = takes(0, Kind::Text) || takes(0, Kind::Bytes);
        let plain = |cost: u64| (cost, Extent::of(result));
        let sized = |cost: u64, size: u64| (cost, Extent::sized(size));
        // An address has up to 16 bytes, and is read once if it is given as text.
        let containment = || pass(32) + if takes(1, Kind::Text) { pass(size(1)) } else { 0 };
        match (self, args) {
            (Self::Identity, [only]) => (1, Extent::sized(size(0)).holding(only.extent.contents)),
            (Self::Conditional, [_, a, b]) => (0, Extent::sized(size(1).max(size(2))).holding(either_contents(a, b))),
            (Self::Index, [whole, _]) if !takes(0, Kind::Optional) => {
                let part = sizer.part(whole.extent, Step::Element, result);
                let size = whole.extent.contents.map_or(part.size, |contents| contents.value);
                (1, part.resized(size))
            }
            (Self::Equal, [a, b]) if a.ty == b.ty => plain(match a.ty.kind() {
                Kind::Format => pass(64),
                Kind::Url if size(1) != u64::MAX => pass(size(1)),
                kind if is_compared_at_once(kind) => 1,
                _ => pass(size(0).min(size(1))),
            }),
            (Self::Equal | Self::NotEqual, _) => plain(pass(size(0).min(size(1)))),
            (Self::Order, _) if is_text => plain(pass(size(0).min(size(1)))),
            (Self::Add, [a, b]) if is_text || takes(0, Kind::List) => {
                let total = sum([size(0), size(1)]);
                (if is_text { pass(total) } else { 1 }, Extent::sized(total).holding(either_contents(a, b)))
            }
            (Self::In, _) if takes(1, Kind::List) => plain(size(1)),
            (Self::Passes(count), _) => plain(scaled(size(0), 0.1 * count as f64)),
            (Self::Copy, _) => sized(pass(size(0)), size(0)),
            (Self::ToBytes, _) if takes(0, Kind::Text) => sized(pass(size(0)), size(0).saturating_mul(4)),
            (Self::ToText, _) if takes(0, Kind::Bytes) => sized(pass(size(0)), size(0)),
            (Self::Quote, _) => sized(pass(size(0)), sum([size(0), size(0), 2])),
            (Self::Affix, _) => plain(pass(size(1))),
            (Self::Contains, _) => plain(pass(size(0)).saturating_mul(pass(size(1)))),
            (Self::Matches, _) => plain(search(size(0), size(1))),
            (Self::Find, _) => sized(search(size(0), size(1)), size(0)),
            (Self::Replace, [_, old, ..]) => sized(scaled(size(0), 0.2), replaced_size(size(0), old, size(2))),
            (Self::Split, [_, _, Operand { literal: Some(Val::Int(most)), .. }]) => {
                sized(scaled(size(0), 0.2), most.cast_unsigned())
            }
            (Self::Split, _) => sized(scaled(size(0), 0.2), size(0)),
            (Self::Join, [list, ..]) => {
                let item = if list.ty.parameters().is_empty() { 0 } else { list.extent.item_size() };
                let total = sum([size(0).saturating_mul(item), size(1).saturating_mul(size(0).saturating_sub(1))]);
                sized(pass(total), total)
            }
            (Self::Traverse, [whole, ..]) => plain(match whole.ty.parameters().first().map(Type::kind) {
                Some(Kind::Text | Kind::Bytes) => size(0).saturating_mul(1 + pass(whole.extent.item_size())),
                Some(_) => size(0),
                None => pass(size(0)),
            }),
            (Self::Pairs(count), _) => plain(sum([1, size(0).saturating_mul(size(1)).saturating_mul(count)])),
            (Self::ContainsIp, _) => plain(containment()),
            (Self::ContainsCidr, _) => plain(containment() + pass(16) + 1),
            // As if each format were a pattern of 128 characters.
            (Self::Validate, _) => plain(pass(size(1)).saturating_mul(32)),
            (Self::Selector, _) => plain(selector(size(1))),
            (Self::Authorize, _) => plain(AUTHORIZATION),
            _ => plain(1),
        }
    }
}

fn is_compared_at_once(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Url | Quantity | Ip | Cidr | Semver | Authorizer | PathCheck | GroupCheck | ResourceCheck | Decision)
}

fn either_contents(a: &Operand<'_>, b: &Operand<'_>) -> Option<Contents> {
    Some(a.extent.contents?.union(b.extent.contents?))
}

fn replaced_size(text: u64, old: &Operand<'_>, new: u64) -> u64 {
    match old.literal.map_or(0, Val::size) as u64 {
        0 => sum([text, text.saturating_add(1).saturating_mul(new)]),
        old if new <= old => text,
        old => text.div_ceil(old).saturating_mul(new),
    }
}
