//! The parameters of a URL. Those of its query are the fields of a record of options.

use coracle_object::Schema;
use coracle_object::schema::Record;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Parameter {
    pub(super) name: &'static str,
    pub(super) type_: &'static str,
    pub(super) is_in_path: bool,
}

impl Parameter {
    pub(super) const PRETTY: Self = Self { name: "pretty", type_: "string", is_in_path: false };

    pub(super) fn in_path(name: &'static str) -> Self {
        Self { name, type_: "string", is_in_path: true }
    }

    pub(super) fn in_query(options: &'static Record) -> impl Iterator<Item = Self> {
        let fields = options.fields.iter().filter(|field| !matches!(field.name.as_str(), "apiVersion" | "kind"));
        fields.filter_map(|field| Some(Self { name: &field.name, type_: type_of(&field.schema)?, is_in_path: false }))
    }

    pub(super) fn description(self) -> Option<&'static str> {
        Some(match self.name {
            "allowWatchBookmarks" => "In a watch, also send BOOKMARK events, which carry a version to resume from.",
            "command" => "The program to run, then each of its arguments. No shell reads them.",
            "container" => "Which container. It may be left out if the pod has only one.",
            "continue" => "The token from the page before, to get the next page of the same snapshot.",
            "dryRun" => "`All` runs every check and gives the result, but stores nothing.",
            "fieldManager" => "Who is recorded as owning the fields that this write sets. An apply must give it.",
            "fieldSelector" => "Only objects whose fields match, as in `metadata.name=web`.",
            "fieldValidation" => {
                "What an unknown or repeated field brings: `Ignore`, `Warn` (the default) or `Strict`."
            }
            "follow" => "Keep sending lines as they are logged.",
            "force" => "In an apply, take over the fields that conflict with other managers.",
            "gracePeriodSeconds" => "How long the object gets to wind down. 0 removes it at once.",
            "ignoreStoreReadErrorWithClusterBreakingPotential" => "Has no effect: its feature is off in this release.",
            "insecureSkipTLSVerifyBackend" => "Do not check the certificate of the kubelet that has the log.",
            "labelSelector" => "Only objects whose labels match, as in `app=web,tier!=cache`.",
            "limit" => "The most items on a page. If there are more, the reply has a `continue` token.",
            "limitBytes" => "Stop after about this many bytes.",
            "name" => "The object's name.",
            "namespace" => "The namespace to act in.",
            "orphanDependents" => "The old way to ask for the propagation policy `Orphan`.",
            "path" => "The path to ask of the proxy's target.",
            "ports" => "The ports of the pod to forward to.",
            "pretty" => "`true` indents JSON. That is the default for browsers, curl and wget.",
            "previous" => "The log of the container's run before this one.",
            "propagationPolicy" => "What becomes of dependents: `Background`, `Foreground` or `Orphan`.",
            "resourceVersion" => "The version to read at, or in a watch the one to start after.",
            "resourceVersionMatch" => "How `resourceVersion` is meant: `Exact` or `NotOlderThan`.",
            "sendInitialEvents" => "Begin a watch with an ADDED event for each present object, and then a bookmark.",
            "sinceSeconds" => "Only lines from this many seconds ago or later.",
            "stderr" => "Connect standard error.",
            "stdin" => "Connect standard input.",
            "stdout" => "Connect standard output.",
            "stream" => "Which of the container's output to read: `All`, `Stdout` or `Stderr`.",
            "tailLines" => "Only this many of the latest lines.",
            "timeoutSeconds" => "End the request after this long, whatever is going on.",
            "timestamps" => "Begin each line with the time when it was logged.",
            "tty" => "Give the process a terminal.",
            "watch" => "Send changes as they happen, in place of a list.",
            _ => return None,
        })
    }
}

/// A list is a parameter that may be repeated. What is not a plain value is no parameter.
fn type_of(schema: &Schema) -> Option<&'static str> {
    match schema {
        Schema::Bool => Some("boolean"),
        Schema::Int32 | Schema::Int64 => Some("integer"),
        Schema::Text => Some("string"),
        Schema::List(list) => type_of(&list.items),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_is_described() {
        let takes_options = |record: &&&Record| record.name.ends_with("Options") && record.field("kind").is_some();
        let all = coracle_api::RECORDS.iter().filter(takes_options).flat_map(|record| Parameter::in_query(record));
        let (described, undescribed): (Vec<_>, Vec<_>) = all.partition(|option| option.description().is_some());
        assert_eq!(undescribed.iter().map(|option| option.name).collect::<Vec<_>>(), [""; 0]);
        assert!(described.iter().any(|option| (option.name, option.type_) == ("ports", "integer")));
    }
}
