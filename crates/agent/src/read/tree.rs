//! `tree`: what an object owns, and what owns it.

use std::collections::{HashMap, HashSet};

use coracle_object::Map;
use futures_util::{StreamExt, stream};

use super::columns;
use crate::answer::{Answer, Doc, record};
use crate::diagnose::unless_refused;
use crate::error::Result;
use crate::link::{Kind, Link, Query, Targets};
use crate::loose::Loose;

const MAX_GENERATIONS: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Tree {
    /// The object
    #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
    target: Vec<String>,
}

impl Tree {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let (kind, root) = Targets::of(&self.target).one_unredacted(link).await?;
        let family = Family::around(link, &kind, root.namespace()).await?;
        let members = family.descendants(&root);
        let rows = [(0, &root)].into_iter().chain(members).map(|(depth, object)| {
            let namespace = Some(object.namespace()).filter(|_| !kind.is_namespaced);
            record! { "depth": depth, "namespace": namespace, "object": object.title(), "state": columns::state(object) }
        });
        let owners = Vec::from_iter(owners(link, &root).await.iter().map(Loose::title));
        Ok(Answer::of(record! { "owners": owners, "tree": Doc::table(rows), "skipped": family.skipped.clone() }))
    }
}

/// Its controller, that one's, and so on, for as long as they can be read.
pub(crate) async fn owners(link: &Link<'_>, object: &Map) -> Vec<Map> {
    let mut chain: Vec<Map> = Vec::new();
    while chain.len() < MAX_GENERATIONS
        && let Some(owner) = chain.last().unwrap_or(object).meta().controller()
        && let Ok(Some(kind)) = link.kind_of(&owner.api_version(), &owner.kind()).await
        && let Ok(found) = link.unredacted(&kind.url(object.namespace(), &owner.name())).await
    {
        chain.push(link.call.redactor.object(found));
    }
    chain
}

/// The objects of a namespace that have owners, by their owners' uids.
#[derive(Default)]
pub(crate) struct Family {
    children: HashMap<String, Vec<Map>>,
    pub(crate) skipped: Vec<String>,
}

impl Family {
    pub(crate) async fn around(link: &Link<'_>, owner: &Kind, namespace: &str) -> Result<Self> {
        let mut kinds = link.kinds(false).await?;
        kinds.retain(|kind| kind.can("list") && kind.can("delete") && kind.plural != "events");
        kinds.retain(|kind| kind.is_namespaced || !owner.is_namespaced);
        let lists = kinds.iter().map(async |kind| {
            // Their metadata is enough, and the rest is large.
            let holds_data = matches!(
                kind.kind.as_str(),
                "Secret" | "ConfigMap" | "ControllerRevision" | "CustomResourceDefinition"
            );
            let query = Query::all(kind.clone(), namespace);
            (kind, if holds_data { link.list_metadata(&query).await } else { link.list_unredacted(&query).await })
        });
        let (mut lists, mut family) = (stream::iter(lists).buffered(4), Self::default());
        while let Some((kind, listed)) = lists.next().await {
            for object in unless_refused(listed, &kind.plural, &mut family.skipped)?.unwrap_or_default() {
                for reference in object.meta().owner_references().iter() {
                    family.children.entry(reference.uid().to_string()).or_default().push(object.clone());
                }
            }
        }
        Ok(family)
    }

    /// Each with its depth, and after its owner. Only their names and states may be shown.
    pub(crate) fn descendants<'a>(&'a self, root: &'a Map) -> Vec<(usize, &'a Map)> {
        let (mut found, mut pending, mut seen) = (Vec::new(), vec![(0, root)], HashSet::from([root.uid()]));
        while let Some((depth, object)) = pending.pop() {
            found.extend((depth > 0).then_some((depth, object)));
            let children = self.children.get(object.uid()).into_iter().flatten().rev();
            pending.extend(children.filter(|child| seen.insert(child.uid())).map(|child| (depth + 1, child)));
        }
        found
    }
}
