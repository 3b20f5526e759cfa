//! Lists, whose pages all come from the snapshot that the first was cut from.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_object::{Reason, Status, Text, Value, json, map, text};
use coracle_store::{Object, Revision, Snapshot};

use crate::shared::storage_failure;
use crate::{Filter, Registry, Served};

#[derive(Clone, Copy, Debug)]
pub enum Freshness {
    /// Revision 0 means any.
    NotOlderThan(Revision),
    Exactly(Revision),
}

pub struct ListOptions {
    pub filter: Filter,
    pub freshness: Freshness,
    pub limit: Option<usize>,
    /// From the page before, or empty.
    pub continue_token: String,
}

pub struct Listing {
    pub revision: Revision,
    pub items: Vec<Arc<Object>>,
    /// Empty on the last page.
    pub continue_token: String,
    /// Known only if there are more pages and no selectors.
    pub remaining: Option<usize>,
}

impl Registry {
    pub async fn list(&self, served: &Served, options: &ListOptions) -> Result<Listing, Status> {
        let listing = self.select(served, options).await?;
        self.present(served, &listing.items).await?;
        Ok(listing)
    }

    async fn select(&self, served: &Served, options: &ListOptions) -> Result<Listing, Status> {
        let (filter, limit) = (&options.filter, options.limit.unwrap_or(usize::MAX));
        let namespace = if served.resource.namespaced { filter.namespace.as_deref() } else { Some("") };
        self.require_readable(served.collection, namespace, filter.name.as_deref())?;
        let from = Some(&options.continue_token)
            .filter(|token| !token.is_empty())
            .map(|token| Position::read(token))
            .transpose()?;
        let matches = |object: &&Arc<Object>| filter.matches(served, object);
        let whole = |revision, items| Listing { revision, items, continue_token: String::new(), remaining: None };

        if let Some(objects) = self.computed(served) {
            return Ok(whole(0, objects.iter().filter(matches).cloned().collect()));
        }
        if let (None, Freshness::NotOlderThan(revision), Some(node)) = (&from, options.freshness, &filter.node) {
            self.require_revision(revision)?;
            let (revision, on_node) = self.store.on_node(served.collection, node);
            if on_node.len() <= limit {
                return Ok(whole(revision, on_node.iter().filter(matches).cloned().collect()));
            }
        }
        let snapshot = self.snapshot_for(served, options.freshness, from.as_ref()).await?;
        if filter.reads_content() && served.is_custom() {
            self.present(served, Vec::from_iter(snapshot.iter(namespace))).await?;
        }
        if let (None, Some(namespace), Some(name)) = (&from, namespace, &filter.name) {
            return Ok(whole(
                snapshot.revision(),
                snapshot.get(namespace, name).filter(matches).into_iter().cloned().collect(),
            ));
        }

        let after =
            from.as_ref().map(|from| (from.namespace.as_deref().or(namespace).unwrap_or_default(), &*from.name));
        let mut matching = snapshot.iter_after(namespace, after).filter(matches);
        let items: Vec<_> = matching.by_ref().take(limit).cloned().collect();
        let (Some(last), Some(_)) = (items.last(), matching.next()) else {
            if from.is_some() {
                self.store.unpin(served.collection, snapshot.revision());
            }
            return Ok(whole(snapshot.revision(), items));
        };
        self.store.pin(served.collection, &snapshot);
        let passed = from.map_or(Some(0), |from| from.passed).map(|passed| passed.saturating_add(items.len()));
        let next = Position {
            revision: Some(snapshot.revision()),
            namespace: namespace.is_none().then(|| last.namespace().into()),
            name: last.name().into(),
            passed,
        };
        let remaining =
            passed.filter(|_| !filter.has_selectors()).map(|passed| snapshot.count(namespace).saturating_sub(passed));
        Ok(Listing { revision: snapshot.revision(), items, continue_token: next.token(), remaining })
    }

    async fn snapshot_for(
        &self,
        served: &Served,
        freshness: Freshness,
        from: Option<&Position>,
    ) -> Result<Snapshot, Status> {
        let freshness =
            from.map_or(freshness, |from| from.revision.map_or(Freshness::NotOlderThan(0), Freshness::Exactly));
        let (Freshness::NotOlderThan(revision) | Freshness::Exactly(revision)) = freshness;
        self.require_revision(revision)?;
        if let Freshness::NotOlderThan(_) = freshness {
            return Ok(self.store.snapshot(served.collection));
        }
        let expired = match self.store.snapshot_at(served.collection, revision) {
            Ok(snapshot) => return Ok(snapshot),
            Err(expired) => expired,
        };
        self.store.recall(served.collection, revision).await.map_err(storage_failure)?.ok_or_else(|| {
            let mut status = Status::new(Reason::Expired, expired);
            if let Some(from) = from {
                status.message += ": list again, or go on with the token in this reply and see a later state";
                status.details_mut().continue_token = Position { revision: None, passed: None, ..from.clone() }.token();
            }
            status
        })
    }
}

/// Where a page ended. Its token has upstream's form, with a count added.
#[derive(Clone)]
struct Position {
    /// `None` to go on in whatever the present state is.
    revision: Option<Revision>,
    /// Only if the list spans namespaces.
    namespace: Option<Text>,
    name: Text,
    /// How many items the pages so far held, if they were all from one snapshot.
    passed: Option<usize>,
}

impl Position {
    const VERSION: &str = "meta.k8s.io/v1";

    fn token(&self) -> String {
        let revision = self.revision.map_or(-1, |revision| revision as i64);
        let folder = self.namespace.as_ref().map(|namespace| text!("{namespace}/")).unwrap_or_default();
        let (start, passed) = (text!("{folder}{}\0", self.name), self.passed.map(|passed| passed as i64));
        URL_SAFE_NO_PAD
            .encode(json::to_vec(&map! { "v": Self::VERSION, "rv": revision, "start": start, "passed": passed }.into()))
    }

    fn read(token: &str) -> Result<Self, Status> {
        let read = || {
            let fields = json::parse(&URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
            // Upstream's cache begins it with a slash.
            let start = fields.get("start")?.as_str()?.trim_start_matches('/').strip_suffix('\0')?;
            let (namespace, name) = start.split_once('/').map_or((None, start), |(folder, name)| (Some(folder), name));
            let revision = fields.get("rv")?.as_int().filter(|revision| *revision != 0)?.try_into().ok();
            let passed = fields.get("passed").and_then(Value::as_int).and_then(|passed| passed.try_into().ok());
            let position = Self { revision, namespace: namespace.map(Text::new), name: name.into(), passed };
            (fields.get("v")?.as_str()? == Self::VERSION).then_some(position)
        };
        read().ok_or_else(|| Status::bad_request("invalid continue token: it is not one that this server gave out"))
    }
}
