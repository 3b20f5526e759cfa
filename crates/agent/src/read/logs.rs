//! `logs`.

use std::collections::VecDeque;
use std::time::Duration;

use coracle_client::duration;
use coracle_object::Map;
use futures_util::future::select_all;
use itertools::Itertools;
use jiff::Timestamp;
use regex::Regex;

use super::pattern;
use crate::answer::{Answer, Doc, record};
use crate::call::{quoted, safe, within};
use crate::error::{Code, Result, usage};
use crate::flags::READ_TIME;
use crate::link::{LineReader, Link, Selectors, Targets, with_query};
use crate::loose::Loose;

const MAX_PODS: usize = 10;
/// How far back `--grep` looks, and how many lines of one container are held.
const MAX_LINES: usize = 10_000;
const MAX_HELD_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub(crate) struct Logs {
    /// A pod, or a workload or Service as TYPE/NAME for all of its pods
    #[arg(value_name = "TARGET", required_unless_present = "selector", conflicts_with = "selector")]
    target: Option<String>,
    /// The pods with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// The container [default: the pod's main one]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Every container that has started
    #[arg(long, conflicts_with = "container")]
    all_containers: bool,
    /// The run before the last restart
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// How many of the last lines to show, or -1 for the most, which is 10,000
    #[arg(long, value_name = "LINES", default_value_t = 100, value_parser = tail, allow_negative_numbers = true)]
    tail: u16,
    /// Only lines from this long ago on
    #[arg(long, value_name = "DURATION", value_parser = duration::positive)]
    since: Option<Duration>,
    /// Only lines after this time
    #[arg(long, value_name = "RFC3339", conflicts_with = "since")]
    since_time: Option<Timestamp>,
    /// Only lines that match, among the last 10,000
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    grep: Option<Regex>,
    /// Show each line's time
    #[arg(long)]
    timestamps: bool,
    /// Also gather new lines, until --timeout
    #[arg(short, long)]
    follow: bool,
    /// Stop following at a line that matches, and fail if none does
    #[arg(long, value_name = "REGEX", value_parser = pattern, requires = "follow")]
    until: Option<Regex>,
}

fn tail(text: &str) -> Result<u16, &'static str> {
    let count = if text == "-1" { MAX_LINES.try_into().ok() } else { text.parse::<u16>().ok() };
    count.filter(|count| (1..=MAX_LINES).contains(&usize::from(*count))).ok_or("expected 1 to 10000, or -1")
}

struct Source {
    pod: String,
    container: String,
    reader: Option<LineReader>,
    lines: VecDeque<(Timestamp, String)>,
    bytes: usize,
}

impl Logs {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let mut pods = self.pods(link).await?;
        let mut notes =
            Vec::from_iter((pods.len() > MAX_PODS).then(|| format!("read {MAX_PODS} of {} pods", pods.len())));
        pods.truncate(MAX_PODS);
        link.learn_secrets_of(&pods).await?;
        let (mut sources, mut failures) = (Vec::new(), Vec::new());
        for (pod, container) in
            pods.iter().flat_map(|pod| self.containers(pod).into_iter().map(move |name| (pod, name)))
        {
            match LineReader::open(link, &self.url(link, pod, &container).await?).await {
                Ok(reader) => {
                    sources.push(Source {
                        pod: pod.name().into(),
                        container,
                        reader: Some(reader),
                        lines: VecDeque::new(),
                        bytes: 0,
                    });
                }
                Err(error) => failures.push(error.fixed_by(format!("diagnose {}", crate::call::address(pod)))),
            }
        }
        if sources.is_empty() && !failures.is_empty() {
            return Err(failures.swap_remove(0));
        }
        notes.extend(failures.into_iter().map(|error| error.message));
        let has_matched = self.gather(link, &mut sources).await?;

        let latest = sources.iter().filter_map(|source| Some(source.lines.back()?.0)).max().or(self.since_time);
        let resume = self.follow.then(|| self.resumption(link, latest));
        let is_partial = sources.iter().any(|source| source.lines.len() >= self.lines_to_read());
        let (rows, folded) = self.rows(link, &sources);
        if is_partial || folded > rows.len() {
            notes.push(match self.grep {
                Some(_) if folded == rows.len() => format!("searched the last {MAX_LINES} lines"),
                _ => "there may be earlier lines: raise --tail, or search with --grep".into(),
            });
        }
        let only = sources
            .iter()
            .exactly_one()
            .ok()
            .map(|source| record! { "pod": &source.pod, "container": &source.container });
        let answer = Answer::of(only.into()).with("logs", Doc::table(rows)).keeping_tail();
        let outcome = record! { "matched": self.until.is_some().then_some(has_matched), "notes": notes };
        Ok(answer.and(outcome).next(resume).failing_if(self.until.is_some() && !has_matched))
    }

    async fn pods(&self, link: &Link<'_>) -> Result<Vec<Map>> {
        if let Some(target) = &self.target {
            return link.pods_of(&Targets::named(target, "pods").one_unredacted(link).await?.1).await;
        }
        let selectors = Selectors { selector: self.selector.clone(), ..Selectors::default() };
        let found = Targets { selectors, ..Targets::of(["pods"]) }.unredacted(link).await?;
        match found.is_empty() {
            true => Err(Code::ResourceNotFound.says(format_args!("no pod in {} has those labels", link.namespace))),
            false => Ok(found.into_iter().map(|(_, pod)| pod).collect()),
        }
    }

    fn containers(&self, pod: &Map) -> Vec<String> {
        match self.all_containers {
            true => {
                coracle_api::core::v1::Pod::of(pod).spec().all_containers().map(|it| it.name().to_string()).collect()
            }
            false => vec![self.container.clone().unwrap_or_else(|| main_container(pod))],
        }
    }

    fn lines_to_read(&self) -> usize {
        if self.grep.is_some() { MAX_LINES } else { self.tail.into() }
    }

    async fn url(&self, link: &Link<'_>, pod: &Map, container: &str) -> Result<String> {
        let flag = |is_set: bool| if is_set { "true" } else { "" };
        let since = self.since.map(|since| since.as_secs().max(1).to_string()).unwrap_or_default();
        let whole_second = |time: Timestamp| Timestamp::from_second(time.as_second()).map_err(usage);
        let since_time =
            self.since_time.map(whole_second).transpose()?.map(|time| time.to_string()).unwrap_or_default();
        let pairs = [
            ("container", container),
            ("timestamps", "true"),
            ("follow", flag(self.follow)),
            ("previous", flag(self.previous)),
            ("tailLines", &self.lines_to_read().to_string()),
            ("sinceSeconds", &since),
            ("sinceTime", &since_time),
        ];
        Ok(with_query(&(link.kind("pods").await?.url(pod.namespace(), pod.name()) + "/log"), pairs))
    }

    /// Whether it stopped at a line that `--until` matches.
    async fn gather(&self, link: &Link<'_>, sources: &mut [Source]) -> Result<bool> {
        let deadline = link.call.deadline(READ_TIME);
        loop {
            let open = sources.iter_mut().enumerate().filter_map(|(at, source)| Some((at, source.reader.as_mut()?)));
            let reads = Vec::from_iter(open.map(|(at, reader)| Box::pin(async move { (at, reader.next().await) })));
            if reads.is_empty() || self.follow && tokio::time::Instant::now() >= deadline {
                return Ok(false);
            }
            let (at, line) = match tokio::time::timeout_at(deadline, select_all(reads)).await {
                Ok((first, ..)) => first,
                Err(_) if self.follow => return Ok(false),
                Err(_) => return Err(Code::UpstreamTimeout.says("the log did not end in time: raise --timeout")),
            };
            let source = &mut sources[at];
            let Some(line) = line? else {
                source.reader = None;
                continue;
            };
            let stamped = line.split_once(' ').and_then(|(time, text)| Some((time.parse().ok()?, text)));
            let (time, text) = stamped.unwrap_or((source.lines.back().map(|last| last.0).unwrap_or_default(), &line));
            // The server rounds the time down to a second.
            if self.since_time.is_some_and(|since| time <= since) {
                continue;
            }
            source.hold(time, text.trim_end());
            if self.until.as_ref().is_some_and(|until| until.is_match(&link.call.redactor.text(text))) {
                return Ok(true);
            }
        }
    }

    /// The rows to show, and how many there were before `--tail`.
    fn rows(&self, link: &Link<'_>, sources: &[Source]) -> (Vec<Doc>, usize) {
        let mut lines = Vec::new();
        for source in sources {
            // As one text, since a key has many lines.
            let text = link.call.redactor.text(&source.lines.iter().map(|(_, line)| line).join("\n"));
            let timed = source.lines.iter().zip(text.split('\n')).map(|((time, _), line)| (*time, line));
            let kept =
                timed.filter(|(_, line)| !line.is_empty() && self.grep.as_ref().is_none_or(|it| it.is_match(line)));
            let runs = kept.dedup_by_with_count(|earlier, later| earlier.1 == later.1);
            lines.extend(runs.map(|(count, (time, line))| (time, source, count, line.to_owned())));
        }
        lines.sort_by_key(|(time, ..)| *time);
        let shown = &lines[lines.len().saturating_sub(self.tail.into())..];
        let has_repeats = shown.iter().any(|(_, _, count, _)| *count > 1);
        let has_pods = !sources.iter().map(|source| &source.pod).all_equal();
        let has_containers = !sources.iter().map(|source| &source.container).all_equal();
        let rows = shown.iter().map(|(time, source, count, line)| {
            record! {
                "time": self.timestamps.then(|| time.to_string()),
                "pod": has_pods.then_some(&source.pod),
                "container": has_containers.then_some(&source.container),
                "times": has_repeats.then_some(*count),
                "line": line,
            }
        });
        (rows.collect(), lines.len())
    }

    fn resumption(&self, link: &Link<'_>, latest: Option<Timestamp>) -> String {
        let flags = [
            self.target.as_deref().map(quoted),
            self.selector.as_deref().map(|labels| format!("-l {}", quoted(labels))),
            self.container.as_deref().map(|name| format!("-c {}", safe(name))),
            self.all_containers.then(|| "--all-containers".into()),
            self.grep.as_ref().map(|grep| format!("--grep={}", quoted(grep.as_str()))),
            latest.map(|time| format!("--since-time {time}")),
        ];
        format!("logs -f {}{}", flags.into_iter().flatten().join(" "), within(&link.namespace))
    }
}

impl Source {
    fn hold(&mut self, time: Timestamp, line: &str) {
        self.bytes += line.len();
        self.lines.push_back((time, line.into()));
        while self.lines.len() > MAX_LINES || self.bytes > MAX_HELD_BYTES && self.lines.len() > 1 {
            self.bytes -= self.lines.pop_front().map_or(0, |(_, line)| line.len());
        }
    }
}

pub(crate) fn main_container(pod: &Map) -> String {
    let chosen = pod.meta().annotations().text("kubectl.kubernetes.io/default-container");
    let names = Vec::from_iter(pod.items("spec.containers").iter().map(|container| container.text("name")));
    chosen.filter(|name| names.contains(name)).or(names.first().copied()).unwrap_or_default().to_owned()
}
