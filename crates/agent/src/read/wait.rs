//! `wait` and `watch`. Both end at a deadline.

use coracle_object::Map;
use coracle_object::json_path::JsonPath;
use itertools::Itertools;
use regex::Regex;

use super::{DEFAULT_ROWS, columns, pattern, projection, row_limit};
use crate::answer::{Answer, Doc, record};
use crate::call::{address, safe};
use crate::error::{Code, Result, usage};
use crate::flags::READ_TIME;
use crate::link::{self, Link, Targets};
use crate::loose::Loose;

#[derive(clap::Args)]
pub(crate) struct Wait {
    #[command(flatten)]
    targets: Targets,
    /// create, delete, condition=TYPE[=VALUE] or jsonpath={PATH}[=VALUE]
    #[arg(long = "for", visible_alias = "until", value_name = "WHAT")]
    goal: String,
    /// Every object of the type
    #[arg(long)]
    all: bool,
}

enum Goal<'a> {
    Create,
    Delete,
    Condition(&'a str, &'a str),
    Path(JsonPath, Option<&'a str>),
}

impl<'a> Goal<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        Ok(match text.split_once('=').unwrap_or((text, "")) {
            ("create", "") => Self::Create,
            ("delete", "") => Self::Delete,
            ("condition", wanted) if !wanted.is_empty() => {
                let (type_, status) = wanted.split_once('=').unwrap_or((wanted, "True"));
                Self::Condition(type_, status)
            }
            ("jsonpath", wanted) => match wanted.split_once("}=") {
                Some((path, value)) => Self::Path(projection::path(path)?, Some(value)),
                None => Self::Path(projection::path(wanted)?, None),
            },
            _ => return Err(usage("--for takes create, delete, condition=TYPE[=VALUE] or jsonpath={PATH}[=VALUE]")),
        })
    }

    fn is_met_by(&self, object: &Map) -> bool {
        match self {
            Self::Create => true,
            Self::Delete => false,
            Self::Condition(type_, status) => {
                let condition = object.condition(type_);
                let seen = condition.get("observedGeneration").or(object.find("status").get("observedGeneration"));
                let is_current =
                    seen.and_then(|it| it.as_int()).is_none_or(|seen| seen >= object.int("metadata.generation"));
                is_current && condition.text("status").eq_ignore_ascii_case(status)
            }
            Self::Path(path, wanted) => {
                let found = projection::cell(path, &object.clone().into());
                wanted.map_or(!found.is_blank(), |wanted| found.plain() == wanted)
            }
        }
    }
}

impl Wait {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let (goal, deadline) = (Goal::parse(&self.goal)?, link.call.deadline(READ_TIME));
        let mut count = 0;
        for query in self.targets.resolve(link).await? {
            if (query.name.is_some() || !query.labels.is_empty() || !query.fields.is_empty()) == self.all {
                return Err(usage("give either names or a selector, or else --all"));
            }
            let mut watch = link::Watch::from_now(link, &query).await?;
            let is_met = |watch: &link::Watch<'_>| match watch.objects.is_empty() {
                true => matches!(goal, Goal::Delete),
                false => watch.objects.values().all(|object| goal.is_met_by(object)),
            };
            if !watch.until(deadline, is_met).await? {
                let unmet = watch.objects.values().filter(|object| !goal.is_met_by(object)).collect_vec();
                let states =
                    unmet.iter().take(5).map(|object| format!("{} ({})", object.title(), columns::state(object)));
                return Err(match unmet.first() {
                    None => Code::UpstreamTimeout
                        .says("the time ran out, and nothing matches")
                        .fixed_by(format!("get {}", query.words())),
                    Some(first) => {
                        let why = format!("the time ran out with {} unmet: {}", unmet.len(), states.format(", "));
                        Code::UpstreamTimeout.says(why).fixed_by(format!("diagnose {}", address(first)))
                    }
                });
            }
            count += watch.objects.len();
        }
        Ok(Answer::of(record! { "met": &self.goal, "objects": count }))
    }
}

#[derive(clap::Args)]
pub(crate) struct Watch {
    #[command(flatten)]
    targets: Targets,
    /// Stop at a change whose row matches, and fail if none does
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    until: Option<Regex>,
    /// Go on from where an earlier watch ended
    #[arg(long, value_name = "VERSION")]
    resume: Option<String>,
    /// Stop after this many changes
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_ROWS, value_parser = row_limit())]
    limit: u16,
}

impl Watch {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let query = self.targets.resolve(link).await?.into_iter().exactly_one();
        let query = query.map_err(|_| usage("watch takes one type or one object"))?;
        let mut watch = match &self.resume {
            Some(version) => link::Watch::from_version(link, &query, version.clone()),
            None => link::Watch::from_now(link, &query).await?,
        };
        let (mut rows, mut versions, mut has_matched) = (Vec::new(), vec![watch.version.clone()], false);
        while rows.len() < self.limit.into()
            && !has_matched
            && let Some((change, object)) = watch.next(link.call.deadline(READ_TIME)).await?
        {
            let namespace = Some(object.namespace()).filter(|_| query.spans_namespaces());
            let own =
                columns::of_kind(&query.kind).map_or(record! { "status": columns::state(&object) }, |of| of(&object));
            let row = record! { "change": change, "namespace": namespace, "name": object.name() }.and(own);
            let text = link.call.redactor.text(&row.fields().iter().map(|(_, cell)| cell.plain()).join(","));
            has_matched = self.until.as_ref().is_some_and(|until| until.is_match(&text));
            rows.push(row);
            versions.push(watch.version.clone());
        }
        let (command, count) = (format!("watch {} --resume ", query.words()), rows.len());
        let last = command.clone() + safe(&watch.version);
        let answer = Answer::default().with("changes", Doc::table(rows)).with("cursor", &watch.version);
        let answer =
            answer.resumed("changes", move |shown| (shown < count).then(|| command.clone() + safe(&versions[shown])));
        let matched = record! { "matched": self.until.is_some().then_some(has_matched) };
        Ok(answer.and(matched).next([last]).failing_if(self.until.is_some() && !has_matched))
    }
}
