//! The eight tools. Their parameters are the commands' flags, and a call becomes the same words that a shell would give.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction};
use itertools::Itertools;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};

use crate::access::Grant;
use crate::command::Line;
use crate::error::{Result, usage};
use crate::manual;

/// The flags of every command that a tool call may give. The others choose the cluster and the grants.
const COMMON: [&str; 5] = ["namespace", "json", "full", "max_bytes", "timeout"];
const SESSION_GRANTS: [Grant; 3] = [Grant::Exec, Grant::Copy, Grant::Forward];

pub(super) struct Tool {
    pub(super) name: &'static str,
    about: &'static str,
    /// The first is the usual one.
    commands: &'static [&'static str],
}

pub(super) const TOOLS: [Tool; 8] = [
    Tool {
        name: "overview",
        about: "Show the cluster, who we are, what is granted, and the worst problems.",
        commands: &[""],
    },
    Tool {
        name: "get",
        about: "Read objects of any type.",
        commands: &["get", "describe", "events", "top", "tree", "rollout status", "rollout history", "wait", "watch"],
    },
    Tool { name: "logs", about: "Read the logs of a pod or a whole workload.", commands: &["logs"] },
    Tool {
        name: "diagnose",
        about: "Find what is wrong, or what would be.",
        commands: &["diagnose", "can-reach", "rehearse", "doctor", "auth status", "auth can-i"],
    },
    Tool {
        name: "explain",
        about: "Describe a type's fields, or list the types.",
        commands: &["explain", "api-resources"],
    },
    Tool {
        name: "plan",
        about: "Plan a write, which changes nothing. It gives a plan, a digest, a diff and consequences.",
        commands: &[],
    },
    Tool {
        name: "confirm",
        about: "Carry out a plan, at most once. If it has risks, the user is asked.",
        commands: &["confirm"],
    },
    Tool {
        name: "session",
        about: "Read or end what exec, attach and port-forward left running.",
        commands: &["session list", "session output", "session cancel"],
    },
];

fn subcommand<'a>(grammar: &'a clap::Command, words: &str) -> &'a clap::Command {
    words.split_whitespace().fold(grammar, |command, word| command.find_subcommand(word).unwrap_or(command))
}

fn parameter(argument: &Arg) -> String {
    argument.get_long().unwrap_or(argument.get_id().as_str()).replace('-', "_")
}

fn arguments<'a>(grammar: &'a clap::Command, words: &str) -> impl Iterator<Item = &'a Arg> + use<'a> {
    let own = subcommand(grammar, words).get_arguments().filter(|argument| !argument.is_global_set());
    own.chain(grammar.get_arguments().filter(|argument| COMMON.contains(&argument.get_id().as_str())))
}

fn schema(argument: &Arg) -> Value {
    let parsed = argument.get_value_parser().type_id();
    let is_whole = [clap::value_parser!(u16).into(), clap::value_parser!(u32).into(), clap::value_parser!(i64).into()]
        .iter()
        .any(|parser: &clap::builder::ValueParser| parser.type_id() == parsed);
    let mut schema = match argument.get_action() {
        _ if parsed == clap::builder::ValueParser::bool().type_id() => json!({ "type": "boolean" }),
        ArgAction::Append => json!({ "type": "array", "items": { "type": "string" } }),
        _ => json!({ "type": if is_whole { "integer" } else { "string" } }),
    };
    let help = argument.get_help().map(ToString::to_string);
    schema["description"] =
        help.or(argument.get_value_names().map(|names| names.iter().join(" "))).unwrap_or_default().into();
    schema
}

impl Tool {
    pub(super) fn is_granted(&self, grants: &BTreeSet<Grant>) -> bool {
        match self.name {
            "plan" | "confirm" => grants.iter().any(|grant| *grant != Grant::RevealSecret),
            "session" => SESSION_GRANTS.iter().any(|grant| grants.contains(grant)),
            _ => true,
        }
    }

    pub(super) fn described(&self, grammar: &clap::Command) -> rmcp::model::Tool {
        let (mut properties, mut about) = (JsonObject::new(), self.about.to_owned());
        for argument in self.commands.iter().flat_map(|words| arguments(grammar, words)) {
            properties.entry(parameter(argument)).or_insert_with(|| schema(argument));
        }
        if self.commands.len() > 1 {
            properties.insert(
                "action".into(),
                json!({ "type": "string", "enum": self.commands, "default": self.commands[0] }),
            );
            for words in self.commands {
                let command = subcommand(grammar, words);
                let names = command.get_arguments().map(parameter).join(", ");
                about += &format!(
                    "\n{words}({names}): {}",
                    command.get_about().map(ToString::to_string).unwrap_or_default()
                );
            }
        }
        let required = match self.name {
            "plan" => {
                properties.extend(arguments(grammar, "").map(|argument| (parameter(argument), schema(argument))));
                properties.insert(
                    "command".into(),
                    json!({ "type": "array", "items": { "type": "string" }, "description": "A write verb's words" }),
                );
                properties.insert("input".into(), json!({ "type": "string", "description": "What - and -i read, such as manifests for `apply -f -`" }));
                let verbs = grammar.get_subcommands().filter(|command| {
                    command.get_about().is_some_and(|it| it.to_string().to_lowercase().contains("plan to"))
                });
                about += &format!(
                    " It also takes plans, preview, journal and discard. Its verbs have kubectl's flags, and take --help:\n{}",
                    verbs.filter_map(|it| manual::examples(it.get_name()).last()).join("\n")
                );
                vec!["command"]
            }
            "confirm" => vec!["plan", "digest"],
            _ => Vec::new(),
        };
        let schema =
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        let hints = ToolAnnotations::new()
            .read_only(!matches!(self.name, "confirm" | "session"))
            .destructive(self.name == "confirm");
        let hints = hints.idempotent(self.name != "plan").open_world(false);
        rmcp::model::Tool::new(self.name, about, schema.as_object().cloned().unwrap_or_default())
            .with_annotations(hints)
    }

    /// Each value is joined to its flag or comes after `--`, so that none can be taken for a flag.
    pub(super) fn words(&self, mut given: JsonObject) -> Result<Vec<String>> {
        given.retain(|_, value| !value.is_null());
        let action = given.remove("action").map(|action| {
            self.commands.iter().find(|words| action == **words).ok_or_else(|| usage("there is no such action"))
        });
        let command = action.transpose()?.or(self.commands.first()).copied().unwrap_or_default();
        let (mut words, mut positions) = (Vec::from_iter(command.split_whitespace().map(String::from)), Vec::new());
        for argument in arguments(&Line::grammar(), command) {
            let Some(value) = given.remove(&parameter(argument)) else { continue };
            match (argument.get_long(), argument.get_action(), &value) {
                (None, ..) => positions.extend(texts(&value)),
                (Some(flag), ArgAction::SetTrue, Value::Bool(is_set)) => {
                    words.extend(is_set.then(|| format!("--{flag}")))
                }
                (Some(flag), ..) => words.extend(texts(&value).into_iter().map(|text| format!("--{flag}={text}"))),
            }
        }
        if self.name == "plan" {
            given.remove("input");
            words.extend(texts(&given.remove("command").unwrap_or_default()));
        } else if !positions.is_empty() {
            words.extend(["--".to_owned()].into_iter().chain(positions));
        }
        match given.keys().next() {
            Some(unknown) => Err(usage(format_args!(
                "{} takes no argument {unknown:?}",
                if command.is_empty() { self.name } else { command }
            ))),
            None => Ok(words),
        }
    }
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        other => vec![other.to_string()],
    }
}
