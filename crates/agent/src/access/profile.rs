//! The file of profiles, and how flags and the environment narrow one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use clap::ValueEnum;
use coracle_cluster::files;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Access, Grant};
use crate::disk;
use crate::error::{Code, Result, at_file};
use crate::flags::Flags;

pub(crate) const ALLOW_VARIABLE: &str = "CORACLE_AGENT_ALLOW";
const PROFILE_VARIABLE: &str = "CORACLE_AGENT_PROFILE";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Profiles {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default_profile: Option<String>,
    pub(crate) profiles: BTreeMap<String, Profile>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kubeconfig: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<String>,
    pub(crate) allow: BTreeSet<Grant>,
    pub(crate) namespaces: Vec<String>,
    pub(crate) kinds: Vec<String>,
    /// A plan is void once a target has changed at all, even in status.
    pub(crate) strict: bool,
}

pub(crate) fn path() -> Result<PathBuf> {
    Ok(disk::config()?.join("profiles.yaml"))
}

impl Profiles {
    pub(crate) fn read() -> Result<Option<Self>> {
        let path = path()?;
        let facts = match std::fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            facts => facts.map_err(at_file(&path))?,
        };
        if ![0, rustix::process::geteuid().as_raw()].contains(&facts.uid()) || facts.mode() & 0o022 != 0 {
            let why = "must be yours or root's, and no one else may write to it: chmod 600";
            return Err(Code::ConfigInsecure.says(format_args!("{} {why}", path.display())));
        }
        let read = files::parse("profile file", &path, files::from_yaml);
        read.map(Some).map_err(|why| Code::ConfigInvalid.says(why).fixed_by("config path"))
    }

    pub(crate) fn add(name: &str, profile: Profile) -> Result<()> {
        let mut all = Self::read()?.unwrap_or_default();
        // The one that was in use stays so.
        all.default_profile = all.default_profile.or(all.profiles.keys().exactly_one().ok().cloned());
        all.profiles.insert(name.to_owned(), profile);
        let path = path()?;
        disk::write(&path, serde_saphyr::to_string(&all).map_err(at_file(&path))?.as_bytes())
    }

    fn choose(mut self, wanted: Option<String>) -> Result<(String, Profile)> {
        let only = self.profiles.keys().exactly_one().ok().cloned();
        let name = wanted.or(self.default_profile).or(only).ok_or_else(|| {
            let count = self.profiles.len();
            Code::ProfileAmbiguous
                .says(format_args!("there are {count} profiles and no defaultProfile: give --profile"))
        })?;
        self.profiles.remove_entry(&name).ok_or_else(|| missing(&name))
    }
}

fn missing(name: &str) -> crate::error::Error {
    Code::ProfileNotFound.says(format_args!("there is no profile {name:?}"))
}

/// What one call may do, and the profile with the flags' choices filled in.
pub(crate) fn resolve(flags: &Flags) -> Result<(Access, Profile)> {
    let wanted = flags.profile.clone().or_else(|| std::env::var(PROFILE_VARIABLE).ok().filter(|name| !name.is_empty()));
    let from_environment = std::env::var(ALLOW_VARIABLE).ok().map(|list| grants_in(&list)).transpose()?;
    let (name, mut profile) = match (Profiles::read()?, wanted) {
        (Some(file), wanted) => file.choose(wanted).map(|(name, profile)| (Some(name), profile))?,
        (None, Some(name)) => return Err(missing(&name)),
        (None, None) => (None, Profile { allow: from_environment.clone().unwrap_or_default(), ..Profile::default() }),
    };
    let from_flag = flags.allow.as_ref().map(|grants| BTreeSet::from_iter(grants.iter().copied()));
    for narrower in [from_environment, from_flag, flags.read_only.then(BTreeSet::new)].into_iter().flatten() {
        profile.allow.retain(|grant| narrower.contains(grant));
    }
    // Grants that were given for one cluster must not be carried to another.
    let is_pinned = profile.kubeconfig.is_some() || profile.context.is_some();
    let moves = flags.kubeconfig.is_some() || flags.context.is_some() && flags.context != profile.context;
    if is_pinned && moves {
        return Err(
            Code::CapabilityUnavailable.says("the profile names its cluster, so --kubeconfig and --context cannot")
        );
    }
    profile.kubeconfig = match profile.kubeconfig {
        Some(file) => Some(match file.strip_prefix("~") {
            Ok(within_home) => disk::home()?.join(within_home),
            Err(_) => disk::config()?.join(file),
        }),
        None => flags.kubeconfig.clone(),
    };
    profile.context = profile.context.or(flags.context.clone());
    if !is_pinned && profile.context.is_none() {
        profile.context = std::fs::read_to_string(super::login::choice_file(&profile)?).ok();
    }
    profile.strict |= flags.strict;
    let Profile { allow: grants, namespaces, kinds, .. } = profile.clone();
    Ok((Access { grants, namespaces, kinds, profile: name }, profile))
}

fn grants_in(list: &str) -> Result<BTreeSet<Grant>> {
    let unknown = |word: &str| {
        let known = Grant::value_variants().iter().join(", ");
        Code::ConfigInvalid.says(format_args!("{ALLOW_VARIABLE} has {word:?}, and the grants are {known}"))
    };
    let words = list.split([',', ' ']).filter(|word| !word.is_empty());
    words.map(|word| Grant::from_str(word, true).map_err(|_| unknown(word))).collect()
}
