//! What a session has come to. It is kept beside its plan, redacted, so that any later call can read it.

use std::cell::{Cell, RefCell};

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::answer::{Answer, Doc, record};
use crate::disk;
use crate::error::{Code, Result, at_file};
use crate::plan::Plan;
use crate::redact::Redactor;

pub(super) const LOCK: &str = "session.lock";
pub(super) const CANCEL: &str = "cancel";
const FILE: &str = "session.json";
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Whether it is of standard error, and its text.
type Line = (bool, String);

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(super) state: String,
    pub(super) exit_code: Option<u8>,
    error: Option<String>,
    lines: Vec<Line>,
    details: Doc,
}

/// What the work has gathered so far.
#[derive(Default)]
pub(super) struct Live {
    /// Standard output, and standard error.
    streams: [RefCell<Vec<u8>>; 2],
    pub(super) exit_code: Cell<Option<u8>>,
    details: RefCell<Doc>,
    /// The lines that have been redacted, and how many of each stream's they are.
    shown: RefCell<(Vec<Line>, [usize; 2])>,
    is_published: Cell<bool>,
}

impl Live {
    pub(super) fn describe(&self, details: Doc) {
        self.details.replace(details);
        self.is_published.set(false);
    }

    pub(super) async fn gather(&self, stream: Option<impl AsyncRead + Unpin>, is_error: bool) -> Result<()> {
        let (Some(mut stream), mut piece) = (stream, vec![0; 16 << 10]) else { return Ok(()) };
        while let Ok(count @ 1..) = stream.read(&mut piece).await {
            let mut gathered = self.streams[usize::from(is_error)].borrow_mut();
            gathered.extend(&piece[..count]);
            self.is_published.set(false);
            if gathered.len() > MAX_OUTPUT_BYTES {
                return Err(Code::TransferLimit.says("the session was ended, as its output passed the limit of 1 MiB"));
            }
        }
        Ok(())
    }

    /// An unfinished line is held back unless the work ended by itself, since it may be the start of a secret.
    pub(super) fn publish(&self, plan: &Plan, redactor: &Redactor, outcome: Option<&Result<()>>) -> Result<()> {
        if self.is_published.replace(true) && outcome.is_none() {
            return Ok(());
        }
        let (lines, counts) = &mut *self.shown.borrow_mut();
        for (at, stream) in self.streams.iter().enumerate() {
            let stream = stream.borrow();
            let whole = stream.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let text = redactor.text(&String::from_utf8_lossy(if let Some(Ok(())) = outcome {
                &stream
            } else {
                &stream[..whole]
            }));
            let new = Vec::from_iter(text.lines().skip(counts[at]).map(|line| (at == 1, line.to_owned())));
            counts[at] += new.len();
            lines.extend(new);
        }
        let (state, error) = match outcome {
            None => ("running", None),
            Some(Ok(())) => ("ended", None),
            Some(Err(error)) if error.code == Code::Cancelled => ("cancelled", None),
            Some(Err(error)) if error.code == Code::UpstreamTimeout => ("expired", None),
            Some(Err(error)) => ("failed", Some(redactor.text(&format!("{}: {}", error.code, error.message)))),
        };
        let (exit_code, details) = (self.exit_code.get(), self.details.borrow().clone());
        let (report, file) =
            (Report { state: state.into(), exit_code, error, lines: lines.clone(), details }, plan.file(FILE)?);
        disk::write(&file, &serde_json::to_vec(&report).map_err(at_file(&file))?)
    }
}

impl Report {
    pub(crate) fn of(plan: &Plan) -> Option<Self> {
        // In this order, since a session writes its last report before it lets go.
        let is_alive = plan.is_locked(LOCK);
        let report: Self = serde_json::from_slice(&std::fs::read(plan.file(FILE).ok()?).ok()?).ok()?;
        Some(if report.is_running() && !is_alive { Self { state: "lost".into(), ..report } } else { report })
    }

    pub(super) fn is_running(&self) -> bool {
        self.state == "running"
    }

    /// Whether its stream has been opened, or has failed to be.
    pub(super) fn has_begun(&self) -> bool {
        !self.is_running() || self.details != Doc::Null
    }

    /// The answer then exits as the remote command did.
    pub(crate) fn added_to(self, answer: Answer, plan: &Plan, skipped: usize) -> Answer {
        let (is_running, total, lines) =
            (self.is_running(), self.lines.len(), self.lines.get(skipped..).unwrap_or_default());
        let has_errors = lines.iter().any(|(is_error, _)| *is_error);
        let rows = lines.iter().map(|(is_error, line)| {
            record! { "stream": has_errors.then_some(if *is_error { "err" } else { "out" }), "line": line }
        });
        let rest = format!("session output {} --from ", plan.id);
        let next = [format!("{rest}{total}"), format!("session cancel {}", plan.id)].into_iter().filter(|_| is_running);
        let heading =
            record! { "session": &self.state, "exitCode": self.exit_code.map(i32::from), "error": self.error.clone() };
        let mut answer =
            answer.and(heading.and(self.details.clone()).and(record! { "output": Doc::table(rows) })).next(next);
        let has_failed = matches!(self.state.as_str(), "failed" | "lost" | "expired");
        answer.exit_status =
            self.exit_code.filter(|code| *code != 0).unwrap_or(answer.exit_status.max(has_failed.into()));
        answer.resumed("output", move |shown| (skipped + shown < total).then(|| format!("{rest}{}", skipped + shown)))
    }
}
