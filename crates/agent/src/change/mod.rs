//! The write verbs. Each only proposes: what it gives becomes a plan.

pub(crate) mod access;
pub(crate) mod create;
pub(crate) mod delete;
pub(crate) mod edit;
pub(crate) mod manifests;
pub(crate) mod nodes;
pub(crate) mod set;
mod three_way;
pub(crate) mod token;
pub(crate) mod workloads;

use coracle_object::Map;

use crate::error::{Result, usage};
use crate::link::{Kind, Link, Selectors, Targets};
use crate::loose::{Loose, slot};
use crate::plan::{Proposal, Step};

/// Which objects a verb changes, besides those that it names.
#[derive(Clone, clap::Args)]
pub(crate) struct Scope {
    #[command(flatten)]
    selectors: Selectors,
    /// Every object of the type
    #[arg(long, conflicts_with_all = ["selector", "field_selector"])]
    all: bool,
}

impl Scope {
    fn is_broad(&self) -> bool {
        let Selectors { selector, field_selector, .. } = &self.selectors;
        self.all || [selector, field_selector].into_iter().flatten().any(|given| !given.trim().is_empty())
    }

    fn targets(&self, words: &[String]) -> Result<Targets> {
        let has_names = words.len() > 1 || words.iter().any(|word| word.contains('/'));
        match has_names == self.is_broad() {
            true => Err(usage("give either TYPE and names, or TYPE and a selector or --all")),
            false => Ok(Targets { targets: words.to_vec(), selectors: self.selectors.clone() }),
        }
    }

    async fn steps(
        &self,
        link: &Link<'_>,
        words: &[String],
        step: impl Fn(&Kind, &Map) -> Result<Step>,
    ) -> Result<Proposal> {
        let found = self.targets(words)?.unredacted(link).await?;
        Ok(found.iter().map(|(kind, object)| step(kind, object)).collect::<Result<Vec<_>>>()?.into())
    }

    async fn edit(
        &self,
        link: &Link<'_>,
        words: &[String],
        change: impl Fn(&mut Map) -> Result<()>,
    ) -> Result<Proposal> {
        self.steps(link, words, |kind, object| Step::edit(kind, object, &change)).await
    }
}

/// Parts the targets from the `KEY=VALUE` and `KEY-` words after them.
fn split_at_settings(words: &[String]) -> Result<(&[String], &[String])> {
    let first = words.iter().position(|word| word.contains('=') || word.ends_with('-'));
    Ok(words.split_at(first.ok_or_else(|| usage("say what to change, as KEY=VALUE, or KEY- to remove it"))?))
}

/// A key, and its value or `None` to remove it. The word is not quoted in an error, since it may be a secret.
fn setting(word: &str) -> Result<(&str, Option<&str>)> {
    let assigned = word.split_once('=').map(|(key, value)| (key, Some(value)));
    let read = assigned.or(word.strip_suffix('-').map(|key| (key, None))).filter(|(key, _)| !key.is_empty());
    read.ok_or_else(|| usage("expected KEY=VALUE, or KEY- to remove it"))
}

fn pairs(words: &[String]) -> Result<Map> {
    let pair = |word: &String| word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
    words.iter().map(|word| pair(word).ok_or_else(|| usage("expected KEY=VALUE"))).collect()
}

/// A step that creates an object of a built-in kind, in the call's namespace if it has one.
pub(crate) async fn new_object(link: &Link<'_>, kind: &str, name: &str, content: Map) -> Result<Step> {
    let kind = link.kind(kind).await?;
    let mut object = kind.stamped(content);
    *slot(&mut object, "metadata.name") = name.into();
    if kind.is_namespaced && object.namespace().is_empty() {
        *slot(&mut object, "metadata.namespace") = link.namespace.as_str().into();
    }
    Ok(Step::create(&kind, object))
}

/// As the server ends a generated name.
pub(crate) fn random_suffix() -> String {
    (0..5).filter_map(|_| fastrand::choice(b"bcdfghjklmnpqrstvwxz2456789")).map(|byte| char::from(*byte)).collect()
}
