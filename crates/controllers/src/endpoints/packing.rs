//! Shares endpoints out among slices. Every write to a slice goes to every node, so few writes count for more than full
//! slices, and an endpoint stays in the slice that it is in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use coracle_api::discovery::v1::{Endpoint, EndpointDraft, EndpointSlice, EndpointSliceDraft, shape};
use coracle_api::meta::v1::ObjectMetaDraft;
use coracle_control::{Action, Name, Type};
use coracle_object::{Text, text};
use coracle_store::Header;
use foldhash::HashMap;
use itertools::Itertools;

use super::subsets::Port;

/// What all the endpoints of a slice share: an IP family, and ports.
pub(super) type Group = (Text, Vec<Port>);

/// A group without endpoints still gets a slice.
pub(super) type Groups = BTreeMap<Group, Vec<EndpointDraft>>;

pub(super) struct Packer<'a> {
    /// New slices are named for it, and none is made while it is being deleted.
    pub(super) owner: &'a Header,
    pub(super) capacity: usize,
    /// Puts in the metadata that every slice must have.
    pub(super) dress: &'a dyn Fn(&mut ObjectMetaDraft),
    /// Puts in what is not worth a write of its own.
    pub(super) stamp: &'a dyn Fn(&mut ObjectMetaDraft),
}

struct Bin {
    /// `None` until it is known which slice, if any, can be spared for it.
    slice: Option<EndpointSliceDraft>,
    endpoints: Vec<EndpointDraft>,
    is_changed: bool,
}

fn group_of(slice: EndpointSlice<'_>) -> Group {
    (Text::new(*slice.address_type()), slice.ports().iter().map(Port::of).sorted().collect())
}

fn identity(endpoint: Endpoint<'_>) -> [Text; 2] {
    let target = endpoint.target_ref().or_blank();
    [endpoint.addresses().texts().next().unwrap_or_default(), *target.uid()].map(Text::new)
}

pub(super) fn delete(slice: &EndpointSliceDraft) -> Action {
    let metadata = slice.view().metadata();
    let name = Name::new(&metadata.namespace(), &metadata.name());
    Action::delete_with(Type::of::<shape::EndpointSlice>(), name, &metadata.uid(), |_| {})
}

impl Packer<'_> {
    pub(super) fn pack(&self, groups: Groups, existing: Vec<EndpointSliceDraft>) -> Vec<Action> {
        let mut by_group: BTreeMap<Group, Vec<_>> = BTreeMap::new();
        existing.into_iter().for_each(|slice| by_group.entry(group_of(slice.view())).or_default().push(slice));
        let (mut spare, mut changed) = (Vec::new(), Vec::new());
        for (group, endpoints) in groups {
            let bins = self.fill(endpoints, by_group.remove(&group).unwrap_or_default(), &mut spare);
            changed.extend(bins.into_iter().filter(|bin| bin.is_changed).map(|bin| (group.clone(), bin)));
        }
        spare.extend(by_group.into_values().flatten());

        let mut actions = Vec::new();
        for ((family, ports), bin) in changed {
            // A slice cannot change its family.
            let reused = || Some(spare.remove(spare.iter().rposition(|slice| *slice.view().address_type() == family)?));
            let known = bin.slice.or_else(reused);
            let mut slice = known.clone().unwrap_or_default();
            (self.dress)(slice.metadata());
            (self.stamp)(slice.metadata());
            slice.address_type().set(&family);
            slice.ports().set(Vec::from_iter(ports.iter().map(Port::for_slice)));
            slice.endpoints().set(bin.endpoints);
            if known.is_some() {
                actions.push(Action::update(slice));
            } else if !self.owner.is_being_deleted() {
                slice.metadata().namespace().set(self.owner.namespace());
                slice.metadata().generate_name().set(text!("{}-", self.owner.name()));
                actions.push(Action::create(slice));
            }
        }
        actions.into_iter().chain(spare.iter().map(delete)).collect()
    }

    fn fill(
        &self,
        wanted: Vec<EndpointDraft>,
        slices: Vec<EndpointSliceDraft>,
        spare: &mut Vec<EndpointSliceDraft>,
    ) -> Vec<Bin> {
        let places: HashMap<_, _> = wanted.iter().enumerate().map(|(at, each)| (identity(each.view()), at)).collect();
        let (mut unplaced, mut bins) = (Vec::from_iter(wanted.into_iter().map(Some)), Vec::new());
        for slice in slices {
            let held = slice.view().endpoints();
            let endpoints = held.iter().filter_map(|each| unplaced[*places.get(&identity(each))?].take()).collect_vec();
            if endpoints.is_empty() && (!places.is_empty() || !bins.is_empty()) {
                spare.push(slice);
                continue;
            }
            let mut metadata = slice.view().metadata().to_draft();
            (self.dress)(&mut metadata);
            let is_changed = metadata.view() != slice.view().metadata()
                || !held.iter().eq(endpoints.iter().map(EndpointDraft::view));
            bins.push(Bin { slice: Some(slice), endpoints, is_changed });
        }

        let mut rest = unplaced.into_iter().flatten().collect_vec().into_iter();
        bins.sort_by_key(|bin| Reverse(bin.endpoints.len()));
        for bin in bins.iter_mut().filter(|bin| bin.is_changed) {
            bin.endpoints.extend(rest.by_ref().take(self.capacity.saturating_sub(bin.endpoints.len())));
        }
        while rest.len() > 0 || bins.is_empty() {
            let bin = match bins.iter().position(|bin| bin.endpoints.len() + rest.len() <= self.capacity) {
                Some(tightest) => &mut bins[tightest],
                None => bins.push_mut(Bin { slice: None, endpoints: Vec::new(), is_changed: true }),
            };
            bin.is_changed = true;
            bin.endpoints.extend(rest.by_ref().take(self.capacity));
        }
        bins
    }
}

#[cfg(test)]
mod tests {
    use coracle_store::HeaderParts;

    use super::*;

    fn endpoints(letters: &str) -> Vec<EndpointDraft> {
        let endpoint = |letter: char| EndpointDraft::build(|endpoint| endpoint.addresses().set([letter.to_string()]));
        letters.chars().map(endpoint).collect()
    }

    #[test]
    fn as_few_slices_are_written_as_can_be() {
        let owner = Header::new(&HeaderParts { name: "web", ..HeaderParts::default() });
        let packer = Packer { owner: &owner, capacity: 3, dress: &|_| {}, stamp: &|_| {} };
        for (existing, family, wanted, want) in [
            (&[][..], "IPv4", "", "new:"),
            (&[""], "IPv4", "", ""),
            (&[], "IPv4", "abcdefg", "new:abc new:def new:g"),
            (&[""], "IPv4", "a", "0:a"),
            (&["ab", "c"], "IPv4", "cba", ""),
            (&["a", "bc"], "IPv4", "abcd", "1:bcd"),
            (&["a", "bc"], "IPv4", "abcde", "0:ade"),
            (&["ab", "cd"], "IPv4", "abcdef", "new:ef"),
            (&["ab", "cd"], "IPv4", "abcef", "1:cef"),
            (&["ab", "bc"], "IPv4", "abc", "1:c"),
            (&["abc", "d"], "IPv4", "abce", "1:e"),
            (&["a", "b"], "IPv4", "", "0: -1"),
            (&["a"], "IPv6", "a", "new:a -0"),
        ] {
            let slice = |(index, letters): (usize, &&str)| {
                EndpointSliceDraft::build(|slice| {
                    slice.metadata().name().set(index.to_string());
                    slice.address_type().set("IPv4");
                    slice.endpoints().set(endpoints(letters));
                })
            };
            let groups = Groups::from([((family.into(), Vec::new()), endpoints(wanted))]);
            let letters =
                |slice| EndpointSlice::of(slice).endpoints().iter().map(|each| identity(each)[0].clone()).join("");
            let actions = packer.pack(groups, existing.iter().enumerate().map(slice).collect());
            let mut steps = actions.iter().map(|action| match action {
                Action::Update { object, .. } => {
                    format!("{}:{}", EndpointSlice::of(object).metadata().name(), letters(object))
                }
                Action::Create { object, .. } => format!("new:{}", letters(object)),
                Action::Delete { name, .. } => format!("-{}", name.name),
                other => panic!("{other:?}"),
            });
            assert_eq!(steps.join(" "), want, "{existing:?} {wanted}");
        }
    }
}
