//! kubectl's ways to name objects: `pods`, `pod a b`, `pod/a svc/b`, `pods,services` and `all`.

use coracle_api::meta::v1::LabelSelector;
use coracle_object::Map;
use itertools::Itertools;

use super::{Kind, Link, with_query};
use crate::call::{address, quoted, safe, within};
use crate::error::{Code, Result, usage};
use crate::loose::Loose;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Selectors {
    /// Only objects with these labels: app=web,tier!=db
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub(crate) selector: Option<String>,
    /// Only objects with these fields: status.phase=Running
    #[arg(long, value_name = "FIELDS")]
    pub(crate) field_selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Targets {
    /// TYPE, TYPE NAME..., TYPE/NAME... or TYPE,TYPE
    #[arg(value_name = "TARGET")]
    pub(crate) targets: Vec<String>,
    #[command(flatten)]
    pub(crate) selectors: Selectors,
}

/// One object, or one collection.
#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) kind: Kind,
    /// Empty for all.
    pub(crate) namespace: String,
    pub(crate) name: Option<String>,
    pub(crate) labels: String,
    pub(crate) fields: String,
}

impl Query {
    pub(crate) fn all(kind: Kind, namespace: &str) -> Self {
        let namespace = if kind.is_namespaced { namespace.to_owned() } else { String::new() };
        Self { kind, namespace, name: None, labels: String::new(), fields: String::new() }
    }

    pub(crate) fn url(&self) -> String {
        let path = self.kind.url(&self.namespace, self.name.as_deref().unwrap_or_default());
        with_query(&path, [("labelSelector", &*self.labels), ("fieldSelector", &*self.fields)])
    }

    /// A collection that holds the same, as a watch needs.
    pub(crate) fn as_collection(&self) -> Self {
        let by_name = self.name.as_ref().map(|name| format!("metadata.name={name}"));
        Self { name: None, fields: by_name.unwrap_or(self.fields.clone()), ..self.clone() }
    }

    pub(crate) fn spans_namespaces(&self) -> bool {
        self.kind.is_namespaced && self.namespace.is_empty()
    }

    /// The words that ask for it again.
    pub(crate) fn words(&self) -> String {
        let kind = if self.kind.is_built_in() && self.kind.group != "events.k8s.io" {
            self.kind.plural.clone()
        } else {
            self.kind.full_name()
        };
        let name = self.name.as_deref().map(|name| format!("/{}", safe(name))).unwrap_or_default();
        let scope = if self.spans_namespaces() { " -A".to_owned() } else { within(&self.namespace) };
        let selectors = [("-l", &self.labels), ("--field-selector", &self.fields)].into_iter();
        let selectors = selectors.filter(|(_, it)| !it.is_empty()).map(|(flag, it)| format!(" {flag} {}", quoted(it)));
        format!("{}{name}{scope}{}", safe(&kind), String::from_iter(selectors))
    }
}

impl Targets {
    pub(crate) fn of(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { targets: words.into_iter().map(Into::into).collect(), selectors: Selectors::default() }
    }

    /// A word with no type is a name of `usual`.
    pub(crate) fn named(word: &str, usual: &str) -> Self {
        if word.contains('/') { Self::of([word]) } else { Self::of([usual, word]) }
    }

    pub(crate) async fn resolve(&self, link: &Link<'_>) -> Result<Vec<Query>> {
        let Selectors { selector, field_selector, all_namespaces } = &self.selectors;
        let pairs: Vec<(&str, Option<&str>)> = match &self.targets[..] {
            [] => return Err(usage("name a type, such as pods, or an object, such as deployment/web")),
            words if words.iter().all(|word| word.contains('/')) => {
                words.iter().filter_map(|word| word.split_once('/')).map(|(kind, name)| (kind, Some(name))).collect()
            }
            words if words.iter().any(|word| word.contains('/')) => {
                return Err(usage("write every object as TYPE/NAME, or one TYPE and then names"));
            }
            [kinds] => kinds.split(',').map(|kind| (kind, None)).collect(),
            [kinds, names @ ..] => {
                kinds.split(',').cartesian_product(names.iter().map(|it| Some(it.as_str()))).collect()
            }
        };
        let namespace = if *all_namespaces { "" } else { &link.namespace };
        let mut queries = Vec::new();
        for (word, name) in pairs.into_iter().unique() {
            for kind in link.kinds_called(word).await? {
                let is_broad = selector.is_some() || field_selector.is_some() || *all_namespaces && kind.is_namespaced;
                if name.is_some_and(|name| is_broad || name.is_empty()) {
                    return Err(usage("a name cannot be empty, nor go with a selector or -A"));
                }
                let [labels, fields] = [selector, field_selector].map(|given| given.clone().unwrap_or_default());
                queries.push(Query { name: name.map(String::from), labels, fields, ..Query::all(kind, namespace) });
            }
        }
        Ok(queries)
    }

    pub(crate) async fn unredacted(&self, link: &Link<'_>) -> Result<Vec<(Kind, Map)>> {
        let mut found = Vec::new();
        for query in self.resolve(link).await? {
            found.extend(link.list_unredacted(&query).await?.into_iter().map(|object| (query.kind.clone(), object)));
        }
        Ok(found)
    }

    pub(crate) async fn one_unredacted(&self, link: &Link<'_>) -> Result<(Kind, Map)> {
        let found = self.unredacted(link).await?.into_iter().exactly_one();
        found.map_err(|found| usage(format_args!("this takes one object, as TYPE/NAME, and {} match", found.len())))
    }

    pub(crate) async fn one(&self, link: &Link<'_>) -> Result<Map> {
        Ok(link.call.redactor.object(self.one_unredacted(link).await?.1))
    }
}

impl Link<'_> {
    /// One kind, or those of a category such as `all`.
    async fn kinds_called(&self, word: &str) -> Result<Vec<Kind>> {
        let mut members = self.kinds(false).await?;
        members.retain(|kind| kind.categories.iter().any(|category| category == word));
        if members.is_empty() || members.iter().any(|kind| kind.plural == word) {
            members = vec![self.kind(word).await?];
        }
        Ok(members)
    }

    /// A pod itself, or those that a workload or Service selects, with the most useful first. They are unredacted.
    pub(crate) async fn pods_of(&self, object: &Map) -> Result<Vec<Map>> {
        if object.kind() == "Pod" {
            return Ok(vec![object.clone()]);
        }
        let lead_on = format!("tree {}", address(object));
        let labels = selector_of(object).ok_or_else(|| usage(format_args!("{} selects no pods", object.title())));
        let query = Query::all(self.kind("pods").await?, object.namespace());
        let mut pods =
            self.list_unredacted(&Query { labels: labels.map_err(|it| it.fixed_by(&lead_on))?, ..query }).await?;
        pods.sort_by_key(|pod| (pod.meta().is_being_deleted(), pod.condition("Ready").text("status") != "True"));
        match pods.is_empty() {
            true => Err(Code::ResourceNotFound.says(format_args!("{} has no pods", object.title())).fixed_by(lead_on)),
            false => Ok(pods),
        }
    }
}

/// The labels of an object's pods, as a query has them.
pub(crate) fn selector_of(object: &Map) -> Option<String> {
    let selector = object.entries("spec.selector");
    let text = match selector.values().iter().all(|value| value.as_str().is_some()) {
        true => selector.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).join(","),
        false => LabelSelector::of(selector).parse().ok()?.to_string(),
    };
    Some(text).filter(|text| !text.is_empty())
}
