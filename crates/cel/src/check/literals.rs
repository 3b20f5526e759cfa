//! Lists and maps that are written out.

use super::unify::more_general;
use super::{Checked, Checker, Part, mismatch, part};
use crate::cost::{Contents, Extent, NEW_LIST, NEW_MAP, sum};
use crate::eval;
use crate::program::Node;
use crate::syntax::{Entry, Expr, Fault};
use crate::types::{Kind, Type};

/// A checked part, and where it is.
type Placed = (usize, Box<Part>);

impl Checker<'_> {
    pub(super) fn aggregate(&mut self, kind: Kind, entries: &[Entry<Expr>]) -> Checked {
        let mut checked = Vec::with_capacity(entries.len());
        for Entry { key, value, optional } in entries {
            let key = match key {
                Some(key) => Some((key.at, self.check(key)?)),
                None => None,
            };
            checked.push(Entry { key, value: (value.at, self.check(value)?), optional: *optional });
        }
        self.assemble(kind, checked)
    }

    fn assemble(&mut self, kind: Kind, mut entries: Vec<Entry<Placed>>) -> Checked {
        for (at, part) in entries.iter_mut().filter(|entry| entry.optional).map(|entry| &mut entry.value) {
            part.ty = self.content(*at, &part.ty)?;
        }
        let keys = || entries.iter().filter_map(|entry| entry.key.as_ref());
        let values = || entries.iter().map(|entry| &entry.value);
        let (ty, base_cost) = match kind {
            Kind::List => (Type::list(self.common_type(values())?), NEW_LIST),
            _ => (Type::map(self.common_type(keys())?, self.common_type(values())?), NEW_MAP),
        };
        let cost = sum(keys().chain(values()).map(|(_, part)| part.cost).chain([base_cost]));
        let size = |(_, part): &Placed| part.extent.size;
        let contents =
            Contents { key: keys().map(size).max().unwrap_or(1), value: values().map(size).max().unwrap_or(0) };
        let extent = Extent::sized(entries.len() as u64).holding(Some(contents));
        let item_kinds = (kind == Kind::List).then(|| values().map(|(_, part)| part.ty.kind()).collect());
        let is_constant = keys().chain(values()).all(|(_, part)| matches!(part.node, Node::Constant(_)));

        let nodes = entries.into_iter().map(|Entry { key, value, optional }| Entry {
            key: key.map(|(_, part)| part.node),
            value: value.1.node,
            optional,
        });
        let node = if kind == Kind::List { Node::List(nodes.collect()) } else { Node::Map(nodes.collect()) };
        let constant = is_constant.then(|| eval::constant(&node).ok()).flatten();
        let mut whole = part(constant.map_or(node, Node::Constant), ty, cost, extent)?;
        whole.item_kinds = item_kinds;
        Ok(whole)
    }

    /// The type within an optional one.
    pub(super) fn content(&mut self, at: usize, optional: &Type) -> Result<Type, Fault> {
        match optional.kind() {
            Kind::Optional | Kind::Dyn | Kind::Any => Ok(optional.parameter(0)),
            _ => mismatch(at, optional, &Type::optional(optional.clone())),
        }
    }

    /// Kubernetes wants all to have one type. Even `dyn` does not mix with others.
    fn common_type<'a>(&mut self, parts: impl Iterator<Item = &'a Placed>) -> Result<Type, Fault> {
        let mut common: Option<Type> = None;
        for (at, part) in parts {
            let earlier = common.unwrap_or_else(|| part.ty.clone());
            let agrees = self.unifier.unify(&earlier, &part.ty);
            let [wanted, found] = [&earlier, &part.ty].map(|ty| self.unifier.resolve(ty).blurred(|_| true));
            if wanted != found && !self.is_in_format {
                return mismatch(*at, &found, &wanted);
            }
            common = Some(if agrees { more_general(&earlier, &part.ty).clone() } else { Type::DYN });
        }
        Ok(common.unwrap_or_else(|| self.unifier.unknown()))
    }
}
