//! Puts the versions that other servers have among this one's, by the priorities of their APIServices.

use std::cmp::Reverse;

use coracle_kinds::maturity;

use super::groups::{Group, GroupVersion, priority};
use crate::aggregation::Remote;

pub(super) fn merged<'a>(mut groups: Vec<Group<'a>>, remotes: &'a [Remote]) -> Vec<Group<'a>> {
    for remote in remotes {
        let (name, version, api_version) =
            (&*remote.backend.group, &*remote.backend.version, &*remote.backend.api_version);
        let group = match groups.iter().position(|group| group.name == name) {
            Some(known) => &mut groups[known],
            None => groups.push_mut(Group { name, versions: Vec::new() }),
        };
        group.versions.retain(|local| local.version != version);
        group.versions.push(GroupVersion {
            group: name,
            version,
            api_version,
            kinds: Vec::new(),
            remote: Some(remote),
            metrics: &[],
        });
        group
            .versions
            .sort_by_key(|each| (Reverse(each.priorities().1), Reverse(maturity(each.version)), each.version));
    }
    groups.sort_by_key(|group| (Reverse(group.priority()), group.name));
    groups
}

impl Group<'_> {
    pub(super) fn priority(&self) -> Option<i32> {
        self.versions.iter().map(|version| version.priorities().0).max()
    }
}

impl GroupVersion<'_> {
    /// The `groupPriorityMinimum` and `versionPriority` of its APIService.
    fn priorities(&self) -> (i32, i32) {
        let is_built_in = self.kinds.iter().any(|kind| kind.type_.message().is_some());
        match self.remote {
            Some(remote) => (remote.backend.group_priority, remote.backend.version_priority),
            None => (priority(self.group).into(), if is_built_in { 15 } else { 100 }),
        }
    }
}
