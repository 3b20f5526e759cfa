//! Reads as much of a collection as an answer can show, and knows where each row came from.

use std::str::FromStr;

use coracle_client::{Pages, Position};
use coracle_object::{Map, Value};
use heck::ToLowerCamelCase;
use http::{Request, header};

use super::columns;
use crate::answer::Doc;
use crate::error::{Code, Result};
use crate::link::{JSON, Link, ONLY_METADATA, Query, with_query};
use crate::loose::Loose;
use crate::redact::{hidden_in, is_credential};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";

/// A row's place: so many objects past the start of a page. It is spelled `40-r1234` or `0-tTOKEN`.
#[derive(Clone, Default)]
pub(crate) struct Cursor {
    skipped: usize,
    page: Position,
}

impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.page {
            Position::Latest => write!(f, "{}-", self.skipped),
            Position::Revision(revision) => write!(f, "{}-r{revision}", self.skipped),
            Position::Token(token) => write!(f, "{}-t{token}", self.skipped),
        }
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (skipped, page) = text.split_once('-')?;
            let page = match page.split_at_checked(1) {
                None if page.is_empty() => Position::Latest,
                Some(("r", revision)) => Position::Revision(revision.into()),
                Some(("t", token)) => Position::Token(token.into()),
                _ => return None,
            };
            Some(Self { skipped: skipped.parse::<u16>().ok()?.into(), page })
        };
        read().ok_or("expected what an earlier answer gave after --continue")
    }
}

pub(super) struct Row {
    pub(super) object: Map,
    /// The server's columns, if they were asked for.
    pub(super) cells: Doc,
    pub(super) cursor: Cursor,
}

#[derive(Default)]
pub(super) struct Listing {
    pub(super) rows: Vec<Row>,
    /// Where the rest begins.
    pub(super) rest: Option<Cursor>,
    /// How many there are from the first row on, if that is known.
    pub(super) total: Option<usize>,
    pub(super) has_slipped: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) link: &'a Link<'a>,
    pub(super) limit: usize,
    pub(super) only_unhealthy: bool,
    pub(super) wants_table: bool,
    pub(super) wide: bool,
    pub(super) reveals_secrets: bool,
}

impl Reader<'_> {
    pub(super) async fn read(self, query: &Query, start: Cursor) -> Result<Listing> {
        let url = with_query(&query.url(), [("includeObject", if self.wants_table { "Object" } else { "" })]);
        let accepted = if self.wants_table { TABLE } else { JSON };
        if query.name.is_some() {
            let reply = match self.wants_table {
                true => {
                    self.link.exchange(Request::get(url).header(header::ACCEPT, accepted), Vec::new()).await?.unredacted
                }
                false => self.link.list_unredacted(query).await?.pop().unwrap_or_default(),
            };
            let entries =
                if reply.kind() == "Table" { reply.items("rows").to_vec() } else { vec![reply.clone().into()] };
            self.link.learn_secrets_behind(entries.iter().map(|entry| object_in(&reply, entry))).await?;
            let rows = entries.iter().filter_map(|entry| self.row(query, &reply, entry, Cursor::default()));
            return Ok(Listing { rows: rows.collect(), ..Listing::default() });
        }
        let size = if self.only_unhealthy { 500 } else { start.skipped + self.limit };
        let mut pages =
            Pages::new(&self.link.client, url).accepting(accepted).of_size(size).starting_at(start.page.clone());
        let (mut listing, mut place) = (Listing::default(), start);
        while let Some(page) = pages.next().await? {
            if pages.has_slipped() && place.skipped > 0 {
                let why = "the cluster has forgotten the moment that this list began at: start it again";
                return Err(Code::ResourceExpired.says(why).fixed_by(format!("get {}", query.words())));
            }
            listing.has_slipped = pages.has_slipped();
            if place.page == Position::Latest && !page.text("metadata.resourceVersion").is_empty() {
                place.page = Position::Revision(page.text("metadata.resourceVersion").into());
            }
            let entries = page.items(if page.kind() == "Table" { "rows" } else { "items" });
            self.link.learn_secrets_behind(entries.iter().map(|entry| object_in(&page, entry))).await?;
            let mut rows = entries.iter().enumerate().skip(place.skipped).filter_map(|(skipped, entry)| {
                self.row(query, &page, entry, Cursor { skipped, page: place.page.clone() })
            });
            listing.rows.extend(rows.by_ref().take(self.limit - listing.rows.len()));
            let unshown = Vec::from_iter(rows.map(|row| row.cursor));
            let following = pages.position().map(|page| Cursor { skipped: 0, page: page.clone() });
            let beyond = page.find("metadata.remainingItemCount").as_int().filter(|_| !self.only_unhealthy);
            let beyond =
                if following.is_some() { beyond.and_then(|count| usize::try_from(count).ok()) } else { Some(0) };
            listing.total = beyond.map(|beyond| listing.rows.len() + unshown.len() + beyond);
            listing.rest = unshown.into_iter().next().or(following);
            match &listing.rest {
                Some(rest) if listing.rows.len() < self.limit => place = rest.clone(),
                _ => break,
            }
        }
        Ok(listing)
    }

    fn row(self, query: &Query, page: &Map, entry: &Value, cursor: Cursor) -> Option<Row> {
        let is_table = page.kind() == "Table";
        let object = query.kind.stamped(object_in(page, entry).clone());
        if self.only_unhealthy && !columns::is_unhealthy(&object) {
            return None;
        }
        let cells = if is_table { self.cells(page, entry, &object) } else { Doc::Null };
        let mut object = if self.reveals_secrets { object } else { self.link.call.redactor.object(object) };
        crate::loose::remove(&mut object, &["metadata", "managedFields"]);
        Some(Row { object, cells, cursor })
    }

    /// A definition may make a column of any field, so a cell is hidden if it shows what the object hides.
    fn cells(self, table: &Map, row: &Value, object: &Map) -> Doc {
        let hidden = hidden_in(object);
        let named = table.items("columnDefinitions").iter().zip(row.items("cells"));
        let shown = named.filter(|(column, _)| self.wide || column.int("priority") == 0).map(|(column, cell)| {
            let (name, text) = (column.text("name"), Doc::from(cell).plain());
            let shows_hidden = hidden.iter().any(|value| match value.len() {
                ..4 => text.as_bytes() == value && cell.as_str().is_some(),
                _ => text.contains(&*String::from_utf8_lossy(value)),
            });
            let cell = match text.as_str() {
                "" | "<none>" | "<unset>" => Doc::Null,
                _ if name == "Name" => cell.into(),
                _ if shows_hidden || is_credential(name) => self.link.call.redactor.mark(text.as_bytes()).into(),
                _ => cell.into(),
            };
            (name.replace("(s)", "s").replace("(S)", "s").to_lower_camel_case().into(), cell)
        });
        Doc::Record(shown.collect())
    }
}

fn object_in<'a>(page: &Map, entry: &'a Value) -> &'a Map {
    if page.kind() == "Table" { entry.entries("object") } else { entry.root() }
}

pub(crate) async fn count(link: &Link<'_>, query: &Query, only_unhealthy: bool) -> Result<usize> {
    let accepted = if only_unhealthy { JSON } else { ONLY_METADATA };
    let (mut pages, mut count) = (Pages::new(&link.client, query.as_collection().url()).accepting(accepted), 0);
    while let Some(page) = pages.next().await? {
        let counts = |item: &&Value| !only_unhealthy || columns::is_unhealthy(&query.kind.stamped(item.root().clone()));
        count += page.items("items").iter().filter(counts).count();
        if let Some(rest) = page.find("metadata.remainingItemCount").as_int().filter(|_| !only_unhealthy) {
            return Ok(count.saturating_add(rest.try_into().unwrap_or(0)));
        }
    }
    Ok(count)
}
