//! `setup`: puts the agent into Claude Code's settings, or into any file of the same shape, and takes it out again.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::answer::{Answer, Doc, record};
use crate::call::{Call, quoted};
use crate::error::{Code, Result, at_file};
use crate::{disk, manual};

const NAME: &str = "coracle-agent";
/// Ends our hook's command, which is how it is found again wherever the program has moved.
const HOOK_ENDING: &str = " --timeout 5s # coracle-agent";

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// What to set up
    what: Part,
    /// Take it out again
    #[arg(long)]
    remove: bool,
    /// The file to change [default: Claude Code's, in the home folder]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Show the cluster's state when a session starts
    Hooks,
    /// A page on these commands, read when it is needed
    Skill,
    /// The MCP server
    Mcp,
}

impl Setup {
    pub(crate) fn run(&self, call: &Call, grammar: &clap::Command) -> Result<Answer> {
        let usual = match self.what {
            Part::Hooks => ".claude/settings.json",
            Part::Skill => ".claude/skills/coracle-agent/SKILL.md",
            Part::Mcp => ".claude.json",
        };
        let named = self.file.clone().map_or_else(|| disk::home().map(|home| home.join(usual)), Ok)?;
        // A link into a folder of dotfiles stays one.
        let file = named.canonicalize().unwrap_or(named);
        let old = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(at_file(&file))?,
        };
        let (old, _, is_malformed) = encoding_rs::UTF_8.decode(&old);
        let new = match self.what {
            _ if is_malformed => return Err(left_alone(&file, "it is not UTF-8")),
            Part::Skill if !old.is_empty() && !old.contains(&format!("name: {NAME}")) => {
                return Err(left_alone(&file, "it is not ours"));
            }
            Part::Skill => {
                Some(if self.remove { String::new() } else { manual::skill(grammar) }).filter(|new| *new != old)
            }
            _ => self.settings(call, &file, &old)?,
        };
        let facts = std::fs::metadata(&file);
        match new.as_deref() {
            None => {}
            Some("") => std::fs::remove_file(&file).map_err(at_file(&file))?,
            Some(text) => {
                disk::write(&file, text.as_bytes())?;
                facts
                    .map_or(Ok(()), |old| std::fs::set_permissions(&file, old.permissions()))
                    .map_err(at_file(&file))?;
            }
        }
        Ok(Answer::of(record! { "file": file.display().to_string(), "changed": new.is_some() }))
    }

    /// `None` if they are already as wanted.
    fn settings(&self, call: &Call, file: &Path, text: &str) -> Result<Option<String>> {
        let old: Doc = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
            .map_err(|why| left_alone(file, why))?;
        let program = std::env::current_exe().map_err(at_file(Path::new("this program")))?.display().to_string();
        let mut flags = call.flags.clone();
        flags.kubeconfig = flags.kubeconfig.map(std::path::absolute).transpose().map_err(at_file(file))?;
        let namespace = flags.namespace.as_ref().map(|name| format!("--namespace={name}"));
        let words = Vec::from_iter(["agent".to_owned()].into_iter().chain(flags.scope()).chain(namespace));
        let mut new = old.clone();
        let edited = if self.what == Part::Mcp {
            let server = record! { "command": program, "args": [words, vec!["mcp".into()]].concat() };
            edit(&mut new, &["mcpServers", NAME], &|entry| {
                *entry = if self.remove { Doc::Null } else { server.clone() };
                Some(())
            })
        } else {
            let command = [&program].into_iter().chain(&words).map(|word| quoted(word)).join(" ") + HOOK_ENDING;
            edit(&mut new, &["hooks", "SessionStart"], &|groups| {
                set_hook(groups, Some(command.as_str()).filter(|_| !self.remove))
            })
        };
        edited.ok_or_else(|| left_alone(file, "its settings have another shape"))?;
        (new != old)
            .then(|| serde_json::to_string_pretty(&new).map(|text| text + "\n").map_err(at_file(file)))
            .transpose()
    }
}

fn left_alone(file: &Path, why: impl std::fmt::Display) -> crate::error::Error {
    Code::ConfigInvalid.says(format_args!("{} was left as it is: {why}", file.display())).fixed_by("help setup")
}

/// Makes the records on the way, and removes those that are left empty.
fn edit(place: &mut Doc, keys: &[&str], change: &dyn Fn(&mut Doc) -> Option<()>) -> Option<()> {
    let Some((key, rest)) = keys.split_first() else { return change(place) };
    if *place == Doc::Null {
        *place = Doc::Record(Vec::new());
    }
    let Doc::Record(fields) = place else { return None };
    let at = fields.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
        fields.push(((*key).into(), Doc::Null));
        fields.len() - 1
    });
    edit(&mut fields[at].1, rest, change)?;
    if fields[at].1.is_blank() {
        fields.remove(at);
    }
    Some(())
}

fn set_hook(groups: &mut Doc, command: Option<&str>) -> Option<()> {
    let mut kept = match std::mem::take(groups) {
        Doc::Null => Vec::new(),
        Doc::List(groups) => groups,
        _ => return None,
    };
    let ours = command.map(|command| record! { "hooks": vec![record! { "type": "command", "command": command }] });
    let is_ours = |hook: &Doc| hook.get("command").is_some_and(|it| it.plain().ends_with(HOOK_ENDING));
    let drop_ours = |hooks: &mut Doc| {
        if let Doc::List(hooks) = hooks {
            hooks.retain(|hook| !is_ours(hook));
        }
        Some(())
    };
    if !ours.as_ref().is_some_and(|ours| kept.contains(ours)) {
        kept.retain_mut(|group| {
            let has_ours = matches!(group.get("hooks"), Some(Doc::List(hooks)) if hooks.iter().any(is_ours));
            !has_ours || edit(group, &["hooks"], &drop_ours).is_some() && group.get("hooks").is_some()
        });
        kept.extend(ours);
    }
    *groups = Doc::List(kept);
    Some(())
}
