//! What became of each step of a plan. Lines are only added, hold no secret, and are synced before what they announce.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use serde::{Deserialize, Serialize};

use super::Plan;
use crate::error::{Result, at_file};
use crate::loose::Stored;

const FILE: &str = "journal.jsonl";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    #[default]
    Unsent,
    /// It is about to be sent, or was and no answer came.
    Uncertain,
    Done,
    /// It was accepted, and the object is still on its way out.
    Pending,
    /// A disruption budget refused it.
    Blocked,
    Failed,
}

impl State {
    pub(super) fn took_effect(self) -> bool {
        matches!(self, Self::Done | Self::Pending)
    }
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(super) step: usize,
    pub(crate) state: State,
    pub(super) time: String,
    pub(super) detail: String,
    /// Of the object that the step made.
    pub(super) uid: Option<String>,
    pub(super) before: Option<Stored>,
    pub(super) after: Option<Stored>,
}

impl Plan {
    pub(super) fn record(&self, entry: Entry) -> Result<()> {
        let path = self.file(FILE)?;
        let entry = Entry { time: format!("{:.0}", coracle_clock::wall_time()), ..entry };
        // The line end comes first, so that a line that a crash cut short spoils no other.
        let line = format!("\n{}", serde_json::to_string(&entry).map_err(at_file(&path))?);
        let append = || {
            let mut file = File::options().create(true).append(true).mode(0o600).open(&path)?;
            file.write_all(line.as_bytes())?;
            file.sync_all()
        };
        append().map_err(at_file(&path))
    }

    /// For each step, its last entry, with the images of its first.
    pub(crate) fn outcomes(&self) -> Vec<Entry> {
        let mut outcomes = vec![Entry::default(); self.targets.len()];
        let text = self.file(FILE).ok().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        for entry in text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Entry>(line).ok()) {
            if let Some(last) = outcomes.get_mut(entry.step) {
                let (before, after) = (last.before.take().or(entry.before), last.after.take().or(entry.after));
                *last = Entry { before, after, ..entry };
            }
        }
        outcomes
    }

    pub(crate) fn state(&self) -> &'static str {
        let states = Vec::from_iter(self.outcomes().iter().map(|entry| entry.state));
        match self.has("claim") {
            false if self.is_live() => "prepared",
            false => "expired",
            true if states.iter().all(|state| state.took_effect()) => "complete",
            true if self.is_locked("lock") => "running",
            true if states.contains(&State::Uncertain) => "uncertain",
            true if states.contains(&State::Failed) || states.contains(&State::Blocked) => "failed",
            true => "interrupted",
        }
    }
}
