//! One use of the agent, from the command line or as a tool.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use coracle_object::Map;
use itertools::Itertools;
use tokio::time::Instant;

use crate::error::{Code, Result, at_file, usage};
use crate::flags::Flags;
use crate::loose::Loose;
use crate::redact::Redactor;

pub(crate) const PROGRAM: &str = "coracle agent";
const MAX_INPUT_BYTES: u64 = 3 << 20;

#[derive(Clone)]
pub(crate) enum Caller {
    Shell,
    /// An MCP client, which has no files or variables of this machine to offer.
    Tool {
        input: Option<String>,
    },
}

pub(crate) struct Call {
    pub(crate) flags: Flags,
    pub(crate) caller: Caller,
    pub(crate) redactor: Redactor,
    started: Instant,
}

impl Call {
    pub(crate) fn new(flags: Flags, caller: Caller) -> Self {
        Self { flags, caller, redactor: Redactor::default(), started: Instant::now() }
    }

    /// When `--timeout` runs out, or else `usual`.
    pub(crate) fn deadline(&self, usual: Duration) -> Instant {
        self.started + self.flags.timeout.unwrap_or(usual)
    }

    /// A whole command, which reaches the same cluster as this one.
    pub(crate) fn hint(&self, words: &str) -> String {
        let scope = self.flags.scope().into_iter().filter(|_| matches!(self.caller, Caller::Shell));
        [PROGRAM.to_owned()].into_iter().chain(scope.map(|word| quoted(&word))).chain([words.to_owned()]).join(" ")
    }

    pub(crate) fn require_shell(&self, what: &str) -> Result<()> {
        match self.caller {
            Caller::Shell => Ok(()),
            Caller::Tool { .. } => Err(Code::PathRefused.says(format_args!("{what} is not open to a tool call"))),
        }
    }

    pub(crate) fn require_terminal(&self, what: &str) -> Result<()> {
        match matches!(self.caller, Caller::Shell) && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
        {
            true => Ok(()),
            false => Err(Code::LocalTerminalRequired.says(format_args!("{what} is for a person at a terminal"))),
        }
    }

    /// A file's bytes, or with `-` those of standard input.
    pub(crate) fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let source: Box<dyn Read> = match (&self.caller, path == Path::new("-")) {
            (Caller::Shell, true) => Box::new(std::io::stdin()),
            (Caller::Tool { input }, true) => {
                Box::new(input.as_ref().ok_or_else(|| usage("this needs the argument `input`"))?.as_bytes())
            }
            (_, false) => {
                self.require_shell("a local file")?;
                let missing = |cause| Code::InputNotFound.says(format_args!("{}: {cause}", path.display()));
                Box::new(std::fs::File::open(path).map_err(missing)?)
            }
        };
        let mut content = Vec::new();
        match source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut content).map_err(at_file(path))? as u64 {
            ..=MAX_INPUT_BYTES => Ok(content),
            _ => Err(Code::InputInvalid.says(format_args!("{} is larger than the limit of 3 MiB", path.display()))),
        }
    }

    /// A tool call reaches only what is under the server's working folder, and nothing hidden there.
    pub(crate) fn local(&self, path: &Path) -> Result<PathBuf> {
        let absolute = std::path::absolute(path).map_err(at_file(path))?;
        let is_plain = |part: std::path::Component<'_>| !part.as_os_str().as_encoded_bytes().starts_with(b".");
        let is_inside = path.is_relative()
            && path.strip_prefix(".").unwrap_or(path).components().all(is_plain)
            && !path.ancestors().any(Path::is_symlink);
        if !is_inside {
            self.require_shell("a hidden path, or one outside the working folder,")?;
        }
        Ok(absolute)
    }
}

/// The caller's own word, as a shell needs it.
pub(crate) fn quoted(word: &str) -> String {
    match is_inert(word.trim_start_matches('-')) {
        true => word.to_owned(),
        false => shlex::try_quote(word).unwrap_or_default().into_owned(),
    }
}

/// A name from the cluster, if it can be nothing but a name in a command.
pub(crate) fn safe(name: &str) -> &str {
    if is_inert(name) { name } else { "<name>" }
}

fn is_inert(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:/=,@".contains(&byte))
}

/// `deployment/web -n shop`, for a hint.
pub(crate) fn address(object: &Map) -> String {
    let group = object.text("apiVersion").split_once('/').map(|(group, _)| group);
    // A custom kind may share its name with another.
    let group = group.filter(|group| group.contains('.') && !group.ends_with(".k8s.io")).map(|it| format!(".{it}"));
    let kind = object.kind().to_lowercase() + &group.unwrap_or_default();
    format!("{}/{}{}", safe(&kind), safe(object.name()), within(object.namespace()))
}

pub(crate) fn within(namespace: &str) -> String {
    if namespace.is_empty() { String::new() } else { format!(" -n {}", safe(namespace)) }
}
