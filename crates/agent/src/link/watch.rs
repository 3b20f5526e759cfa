//! Follows changes to a collection, and lines of any stream.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_client::Pages;
use coracle_object::{Map, json};
use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::Instant;

use super::{Link, MAX_LISTED, Query, with_query};
use crate::error::{Code, Result};
use crate::loose::Loose;

const MAX_LINE_BYTES: usize = 16 << 20;
const PAUSE_BEFORE_RECONNECTING: Duration = Duration::from_millis(250);

pub(crate) struct LineReader {
    body: Body,
    pending: Vec<u8>,
    /// How much of `pending` has been given out, and how much is known to have no further line end.
    taken: usize,
    searched: usize,
}

impl LineReader {
    pub(crate) async fn open(link: &Link<'_>, url: &str) -> Result<Self> {
        let body = link.stream(Request::get(url), Vec::new()).await?.into_body();
        Ok(Self { body, pending: Vec::new(), taken: 0, searched: 0 })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<String>> {
        loop {
            let end = self.pending[self.searched..].iter().position(|byte| *byte == b'\n').map(|at| self.searched + at);
            if let Some(end) = end {
                let line = String::from_utf8_lossy(&self.pending[self.taken..end]).into_owned();
                (self.taken, self.searched) = (end + 1, end + 1);
                return Ok(Some(line));
            }
            self.pending.drain(..std::mem::take(&mut self.taken));
            self.searched = self.pending.len();
            if self.searched > MAX_LINE_BYTES {
                return Err(Code::UpstreamInvalid.says("a line is longer than the limit of 16 MiB"));
            }
            match self.body.frame().await.transpose()? {
                Some(frame) => self.pending.extend(frame.into_data().unwrap_or_default()),
                None if self.pending.is_empty() => return Ok(None),
                None => self.pending.push(b'\n'),
            }
        }
    }
}

pub(crate) struct Watch<'a> {
    link: &'a Link<'a>,
    query: Query,
    lines: Option<LineReader>,
    /// The last resource version seen, from which another watch can go on.
    pub(crate) version: String,
    /// By namespace and name, and redacted.
    pub(crate) objects: BTreeMap<(String, String), Map>,
}

impl<'a> Watch<'a> {
    pub(crate) fn from_version(link: &'a Link<'a>, query: &Query, version: String) -> Self {
        Self { link, query: query.as_collection(), lines: None, version, objects: BTreeMap::new() }
    }

    pub(crate) async fn from_now(link: &'a Link<'a>, query: &Query) -> Result<Self> {
        let mut watch = Self::from_version(link, query, String::new());
        let mut pages = Pages::new(&link.client, watch.query.url());
        while let Some(page) = pages.next().await? {
            watch.version = page.text("metadata.resourceVersion").to_owned();
            link.learn_secrets_behind(page.items("items").iter().map(Loose::root)).await?;
            page.items("items").iter().try_for_each(|item| watch.note(item.root(), false).map(drop))?;
        }
        Ok(watch)
    }

    fn note(&mut self, object: &Map, is_gone: bool) -> Result<Map> {
        let object = self.link.call.redactor.object(self.query.kind.stamped(object.clone()));
        let key = (object.namespace().to_owned(), object.name().to_owned());
        if is_gone {
            self.objects.remove(&key);
        } else {
            self.objects.insert(key, object.clone());
        }
        match self.objects.len() {
            ..=MAX_LISTED => Ok(object),
            _ => Err(Code::SelectionLimit.says(format_args!("over {MAX_LISTED} objects match: give -n or -l"))),
        }
    }

    /// `ADDED`, `MODIFIED` or `DELETED`, and the object. `None` once the deadline has come.
    pub(crate) async fn next(&mut self, deadline: Instant) -> Result<Option<(String, Map)>> {
        tokio::time::timeout_at(deadline, self.receive()).await.ok().transpose()
    }

    async fn receive(&mut self) -> Result<(String, Map)> {
        loop {
            let lines = match &mut self.lines {
                Some(lines) => lines,
                closed => {
                    let pairs =
                        [("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", &*self.version)];
                    closed.insert(LineReader::open(self.link, &with_query(&self.query.url(), pairs)).await?)
                }
            };
            let Ok(Some(line)) = lines.next().await else {
                self.lines = None;
                tokio::time::sleep(PAUSE_BEFORE_RECONNECTING).await;
                continue;
            };
            let event = json::parse(line.as_bytes()).map_err(|_| Code::UpstreamInvalid.says("an event is not JSON"))?;
            let (change, object) = (event.text("type"), event.entries("object"));
            if change == "ERROR" {
                let code = if object.int("code") == 410 { Code::ResourceExpired } else { Code::UpstreamFailed };
                return Err(code.says(object.text("message")));
            }
            self.link.learn_secrets_behind([object]).await?;
            self.version = object.text("metadata.resourceVersion").to_owned();
            if change != "BOOKMARK" {
                return Ok((change.to_owned(), self.note(object, change == "DELETED")?));
            }
        }
    }

    /// Whether the objects came to satisfy `is_met` before the deadline.
    pub(crate) async fn until(&mut self, deadline: Instant, is_met: impl Fn(&Self) -> bool) -> Result<bool> {
        while !is_met(self) {
            match self.next(deadline).await {
                Ok(Some(_)) => {}
                Ok(None) => return Ok(false),
                Err(error) if error.code == Code::ResourceExpired => {
                    *self = Self::from_now(self.link, &self.query).await?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}
