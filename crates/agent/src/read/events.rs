//! `events`.

use std::cmp::Reverse;
use std::time::Duration;

use coracle_client::duration;
use coracle_clock::wall_time;
use coracle_object::{Map, time};
use itertools::Itertools;
use jiff::Timestamp;

use super::row_limit;
use crate::answer::{Answer, Doc, record};
use crate::error::Result;
use crate::link::{Link, Query, Targets};
use crate::loose::Loose;

#[derive(clap::Args)]
pub(crate) struct Events {
    /// Only those about this object
    #[arg(long = "for", value_name = "TYPE/NAME", conflicts_with = "all_namespaces")]
    subject: Option<String>,
    /// Only those of this type
    #[arg(long, value_name = "TYPE", value_delimiter = ',', value_parser = ["Normal", "Warning"], ignore_case = true)]
    types: Vec<String>,
    /// Only those seen within this time
    #[arg(long, value_name = "DURATION", value_parser = duration::positive)]
    since: Option<Duration>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The most rows. Warnings come first, and the newest first
    #[arg(long, value_name = "ROWS", default_value_t = 30, value_parser = row_limit())]
    limit: u16,
}

impl Events {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let mut query = Query::all(link.kind("events").await?, if self.all_namespaces { "" } else { &link.namespace });
        // The object may be gone, and its events not.
        if let Some(subject) = &self.subject
            && let Some(Query { kind, namespace, name: Some(name), .. }) =
                Targets::named(subject, "pods").resolve(link).await?.pop()
        {
            query = Query {
                namespace,
                fields: format!("involvedObject.kind={},involvedObject.name={name}", kind.kind),
                ..query
            };
        }
        let mut events = link.list_unredacted(&query).await?;
        events.retain(|event| {
            (self.types.is_empty() || self.types.iter().any(|it| it.eq_ignore_ascii_case(event.text("type"))))
                && self.since.is_none_or(|since| {
                    wall_time().duration_since(last_seen(event)).as_secs_f64() <= since.as_secs_f64()
                })
        });
        link.learn_secrets_behind(&events).await?;
        let events = Vec::from_iter(events.into_iter().map(|event| link.call.redactor.object(event)));
        let mut rows = folded(&events, self.all_namespaces, true);
        let (total, limit) = (rows.len(), usize::from(self.limit));
        rows.truncate(limit);
        let about = match total {
            0 => record! { "total": 0, "searched": query.words() },
            _ if total > limit => {
                record! { "total": total, "note": "raise --limit, or narrow with --for, --types or --since" }
            }
            _ => Doc::Null,
        };
        Ok(Answer::default().with("events", Doc::table(rows)).and(about))
    }
}

/// What it is about, and what it says, in either API's form.
pub(crate) fn gist(event: &Map) -> (String, &str) {
    let (subject, message) =
        if event.contains_key("regarding") { ("regarding", "note") } else { ("involvedObject", "message") };
    let subject = event.find(subject);
    (format!("{}/{}", subject.kind().to_lowercase(), subject.text("name")), event.text(message).trim())
}

pub(crate) fn last_seen(event: &Map) -> Timestamp {
    let places = ["series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp"];
    places.into_iter().find_map(|path| time::parse(event.text(path))).unwrap_or_default()
}

/// One row for events that say the same, even of several pods.
pub(crate) fn folded(events: &[Map], shows_namespace: bool, shows_subject: bool) -> Vec<Doc> {
    let groups = events.iter().into_group_map_by(|event| {
        (event.text("type") != "Warning", event.namespace(), event.text("reason"), gist(event).1)
    });
    let newest = |group: &[&Map]| group.iter().map(|event| last_seen(event)).max();
    let groups = groups.into_iter().sorted_by_cached_key(|(key, group)| (key.0, Reverse(newest(group)), *key));
    let row = |((_, namespace, reason, message), group): ((bool, &str, &str, &str), Vec<&Map>)| {
        let subjects = Vec::from_iter(group.iter().map(|event| gist(event).0).unique());
        let others = if subjects.len() > 1 { format!(" +{}", subjects.len() - 1) } else { String::new() };
        let count = group
            .iter()
            .map(|event| event.int("count").max(event.int("series.count")).max(1))
            .fold(0, i64::saturating_add);
        record! {
            "age": super::columns::time_since(newest(&group)),
            "type": group[0].text("type"),
            "namespace": shows_namespace.then_some(namespace),
            "object": shows_subject.then(|| subjects[0].clone() + &others),
            "reason": reason,
            "count": count,
            "message": message,
        }
    };
    groups.map(row).collect()
}
