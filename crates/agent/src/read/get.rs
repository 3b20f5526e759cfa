//! `get`.

use coracle_object::json_path::JsonPath;
use coracle_object::{Value, map};
use itertools::Itertools;

use super::columns::pairs;
use super::listing::{Cursor, Listing, Reader, Row, count};
use super::output::{Form, Output, aligned};
use super::projection::{self, Template};
use super::{DEFAULT_ROWS, columns, row_limit};
use crate::access::Grant;
use crate::answer::{Answer, Doc, Format, record};
use crate::call::{address, quoted, safe};
use crate::error::{Result, usage};
use crate::link::{Link, MAX_LISTED, Query, Targets};
use crate::loose::Loose;

#[derive(clap::Args)]
pub(crate) struct Get {
    #[command(flatten)]
    targets: Targets,
    /// Columns to show after the name: usual ones, or paths such as spec.nodeName
    #[arg(long, value_name = "FIELD", value_delimiter = ',', conflicts_with = "output")]
    fields: Vec<String>,
    /// Only count them
    #[arg(long, conflicts_with_all = ["fields", "output", "cursor", "limit", "sort_by", "show_labels"])]
    count: bool,
    /// Only those that are failing, pending or not ready
    #[arg(long)]
    unhealthy: bool,
    /// json, yaml, name, wide, table, jsonpath=TEMPLATE or custom-columns=NAME:PATH,...
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
    /// Add a column of labels
    #[arg(long, conflicts_with = "output")]
    show_labels: bool,
    /// Order by this path. All are read, and the first are shown
    #[arg(long, value_name = "PATH", conflicts_with = "cursor")]
    sort_by: Option<String>,
    /// The most rows for each type
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_ROWS, value_parser = row_limit())]
    limit: u16,
    /// Go on from where an earlier answer was cut
    #[arg(long = "continue", value_name = "CURSOR")]
    cursor: Option<Cursor>,
    /// Show the values of Secrets and credentials. It needs the grant reveal-secret
    #[arg(long)]
    reveal: bool,
}

impl Get {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        if self.reveal {
            link.access().require(Grant::RevealSecret)?;
        }
        let queries = self.targets.resolve(link).await?;
        if self.count {
            return self.counts(link, &queries).await;
        }
        if self.cursor.is_some() && queries.len() > 1 {
            return Err(usage("--continue goes with one type"));
        }
        let is_single = matches!(&queries[..], [query] if query.name.is_some());
        let form = match &self.output {
            Some(output) => output.form.clone(),
            // One object is asked for by name to see what is in it, and a Secret's or ConfigMap's row would not say.
            None if self.fields.is_empty() && (link.call.flags.full || is_single && holds_data(&queries[0])) => {
                Form::Whole(Format::Toon)
            }
            None => Form::Rows,
        };
        let mut listings: Vec<(Query, Listing)> = Vec::new();
        for query in queries {
            let listing = self.read(link, &query, &form).await?;
            match listings.iter_mut().find(|(earlier, _)| earlier.kind == query.kind) {
                Some((_, earlier)) => earlier.rows.extend(listing.rows),
                None => listings.push((query, listing)),
            }
        }
        let objects = || listings.iter().flat_map(|(_, listing)| &listing.rows).map(|row| &row.object);

        let only = objects().next().filter(|_| is_single);
        let answer = match (&form, only) {
            (Form::Whole(Format::Toon), Some(object)) => Answer::exactly(object.into()),
            (Form::Whole(format), Some(object)) => Answer::exactly(object.into()).formatted(*format),
            (Form::Whole(format), None) => {
                let list =
                    Answer::of(record! { "apiVersion": "v1", "kind": "List" }).with("items", Doc::from_iter(objects()));
                let list = if *format == Format::Toon { list } else { list.formatted(*format) };
                self.resumable(list, "items", &listings, true)
            }
            (Form::Names, _) => {
                self.resumable(Answer::lines(&objects().map(Loose::title).join("\n")), "lines", &listings, true)
            }
            (Form::Template(template), _) => {
                let list =
                    || map! { "apiVersion": "v1", "kind": "List", "items": Value::from_iter(objects().cloned()) };
                let text = Template::parse(template)?.fill(&only.cloned().unwrap_or_else(list).into())?;
                self.resumable(Answer::lines(&text), "lines", &listings, false)
            }
            (Form::Table, _) => {
                let tables = listings.iter().map(|(query, listing)| Ok(aligned(&self.rows(query, listing, &form)?)));
                self.resumable(
                    Answer::lines(&tables.collect::<Result<Vec<_>>>()?.join("\n")),
                    "lines",
                    &listings,
                    false,
                )
            }
            _ => self.tables(&listings, &form)?,
        };
        let slip = listings
            .iter()
            .any(|(_, listing)| listing.has_slipped)
            .then_some("this is of a later moment than the rows before");
        let is_short = |listing: &Listing| listing.total.is_some_and(|total| total > listing.rows.len());
        // A sorted list has no cursor to tell of the rest.
        let sorted = (self.sort_by.is_some() && listings.iter().any(|(_, listing)| is_short(listing)))
            .then_some("these are only the first in that order: raise --limit for more");
        Ok(answer.and(record! { "note": slip.or(sorted) }).revealing(self.reveal))
    }

    async fn read(&self, link: &Link<'_>, query: &Query, form: &Form) -> Result<Listing> {
        let wants_table = match form {
            Form::Rows => columns::of_kind(&query.kind).is_none(),
            other => matches!(other, Form::Wide | Form::Table),
        };
        let (wide, limit) = (*form == Form::Wide || !self.fields.is_empty(), usize::from(self.limit));
        let reader =
            Reader { link, limit, only_unhealthy: self.unhealthy, wants_table, wide, reveals_secrets: self.reveal };
        let Some(order) = self.sort_by.as_deref().map(projection::path).transpose()? else {
            return reader.read(query, self.cursor.clone().unwrap_or_default()).await;
        };
        let mut listing = Reader { limit: MAX_LISTED, ..reader }.read(query, Cursor::default()).await?;
        if listing.rest.is_some() {
            return Err(
                crate::error::Code::SelectionLimit.says(format_args!("over {MAX_LISTED} match, too many to sort"))
            );
        }
        listing.rows.sort_by_cached_key(|row| {
            let text = projection::cell(&order, &row.object.clone().into()).plain();
            (text.parse::<coracle_object::Quantity>().ok(), text)
        });
        listing.rows.truncate(limit);
        Ok(listing)
    }

    fn tables(&self, listings: &[(Query, Listing)], form: &Form) -> Result<Answer> {
        let found = Vec::from_iter(listings.iter().filter(|(_, listing)| !listing.rows.is_empty()));
        let (mut answer, mut blank) = (Answer::default(), Vec::new());
        if found.is_empty() {
            let searched = listings.iter().map(|(query, _)| query.words()).join("; ");
            let searched = if self.unhealthy { searched + " --unhealthy" } else { searched };
            let first = listings.first().map(|(query, _)| query.kind.plural.as_str()).unwrap_or_default();
            return Ok(answer.with(first, Doc::List(Vec::new())).with("total", 0).with("searched", searched));
        }
        for entry @ (query, listing) in &found {
            let is_shared = found.iter().filter(|(other, _)| other.kind.plural == query.kind.plural).count() > 1;
            let key = if is_shared { query.kind.full_name() } else { query.kind.plural.clone() };
            let rows = self.rows(query, listing, form)?;
            let asked = self.fields.iter().map(|field| field.trim_start_matches('.'));
            blank.extend(asked.filter(|field| rows.iter().all(|row| row.get(field).is_none_or(Doc::is_blank))));
            answer = answer.with(&key, Doc::table(rows));
            answer = self.resumable(answer, &key, std::slice::from_ref(entry), true);
            if listing.total.is_some_and(|total| total > listing.rows.len()) {
                answer =
                    answer.with(&if found.len() > 1 { format!("{key}Total") } else { "total".into() }, listing.total);
            }
        }
        let mut rows = found.iter().flat_map(|(_, listing)| &listing.rows);
        let sick = rows.find(|row| row.object.kind() != "Event" && columns::is_unhealthy(&row.object));
        let answer = answer.and(record! { "emptyFields": Doc::from_iter(blank.into_iter().unique()) });
        Ok(answer.next(sick.map(|row| format!("diagnose {}", address(&row.object)))))
    }

    fn rows(&self, query: &Query, listing: &Listing, form: &Form) -> Result<Vec<Doc>> {
        let chosen = match form {
            Form::Columns(pairs) => pairs.clone(),
            _ => self
                .fields
                .iter()
                .filter(|it| *it != "name")
                .map(|it| (it.trim_start_matches('.').into(), it.clone()))
                .collect(),
        };
        let chosen = chosen
            .into_iter()
            .unique_by(|(name, _)| name.clone())
            .map(|(name, path)| Ok((name, projection::path(&path)?)));
        let chosen: Vec<(String, JsonPath)> = chosen.collect::<Result<_>>()?;
        let row = |Row { object, cells, .. }: &Row| {
            let own = match (cells, columns::of_kind(&query.kind)) {
                (Doc::Null, Some(columns)) => columns(object),
                (Doc::Null, None) => record! { "status": columns::state(object) },
                (cells, _) => cells.clone(),
            };
            let namespace = Some(object.namespace()).filter(|_| query.spans_namespaces());
            let mut row = record! { "namespace": namespace, "name": object.name() }.without_blanks();
            let usual = own.and(record! { "age": columns::age(object), "namespace": object.namespace() });
            let shown = match self.fields.is_empty() && chosen.is_empty() {
                true => usual.into_fields().into_iter().filter(|(key, _)| key != "namespace").collect(),
                false => Vec::from_iter(chosen.iter().map(|(name, path)| {
                    let cell = usual.get(name).filter(|_| !self.fields.is_empty()).cloned();
                    (name.into(), cell.unwrap_or_else(|| projection::cell(path, &object.clone().into())))
                })),
            };
            row = row.and(Doc::Record(shown));
            if self.show_labels {
                row = row.and(record! { "labels": pairs(object.entries("metadata.labels")) });
            }
            Doc::Record(row.into_fields().into_iter().unique_by(|(key, _)| key.clone()).collect())
        };
        Ok(listing.rows.iter().map(row).collect())
    }

    /// `has_row_each` says that the list under `key` has one item for each object.
    fn resumable(&self, answer: Answer, key: &str, listings: &[(Query, Listing)], has_row_each: bool) -> Answer {
        let command = |query: &Query| format!("get {}{} --continue ", query.words(), self.flags());
        let [(query, listing)] = listings else {
            let rests = listings.iter().filter_map(|(query, listing)| Some((query, listing.rest.as_ref()?)));
            return answer.next(rests.map(|(query, rest)| command(query) + safe(&rest.to_string())));
        };
        if query.name.is_some() || self.sort_by.is_some() {
            return answer;
        }
        let (command, rest) = (command(query), listing.rest.clone());
        if !has_row_each {
            return answer.next(rest.map(|rest| command + safe(&rest.to_string())));
        }
        let cursors = Vec::from_iter(listing.rows.iter().map(|row| row.cursor.clone()).chain(rest));
        answer.resumed(key, move |shown| cursors.get(shown).map(|cursor| command.clone() + safe(&cursor.to_string())))
    }

    fn flags(&self) -> String {
        let flags = [
            self.output.as_ref().map(|output| format!(" -o {}", quoted(&output.spelling))),
            (!self.fields.is_empty()).then(|| format!(" --fields {}", quoted(&self.fields.join(",")))),
            (self.limit != DEFAULT_ROWS).then(|| format!(" --limit {}", self.limit)),
            self.unhealthy.then(|| " --unhealthy".into()),
            self.show_labels.then(|| " --show-labels".into()),
            self.reveal.then(|| " --reveal".into()),
        ];
        flags.into_iter().flatten().collect()
    }

    async fn counts(&self, link: &Link<'_>, queries: &[Query]) -> Result<Answer> {
        let mut counts = std::collections::BTreeMap::<&str, usize>::new();
        for query in queries {
            *counts.entry(&query.kind.plural).or_default() += count(link, query, self.unhealthy).await?;
        }
        Ok(counts.into_iter().fold(Answer::default(), |answer, (plural, count)| answer.with(plural, count)))
    }
}

fn holds_data(query: &Query) -> bool {
    matches!(query.kind.full_name().as_str(), "secrets" | "configmaps")
}
