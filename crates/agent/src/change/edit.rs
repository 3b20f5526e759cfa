//! The verbs that change any kind: `patch`, `label` and `annotate`.

use std::path::PathBuf;

use coracle_object::{Oddities, Value, yaml};

use super::manifests::refuse_stand_ins;
use super::{Scope, setting, split_at_settings};
use crate::access::Grant;
use crate::error::{Code, Result, usage};
use crate::link::{Link, Targets};
use crate::loose::{Loose, Stored, slot};
use crate::plan::{Action, PatchType, Proposal, Step};
use crate::redact::hidden_in;

#[derive(clap::Args)]
pub(crate) struct Patch {
    /// The object
    #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
    target: Vec<String>,
    /// The patch, in JSON or YAML
    #[arg(short, long, required_unless_present = "patch_file", conflicts_with = "patch_file")]
    patch: Option<String>,
    /// A file that holds it, or - for standard input
    #[arg(long, value_name = "PATH")]
    patch_file: Option<PathBuf>,
    /// Its sort [default: strategic, and merge for a custom kind]
    #[arg(long = "type", value_name = "TYPE")]
    sort: Option<PatchType>,
    /// Patch this part of it
    #[arg(long, value_parser = ["status", "scale", "resize"])]
    subresource: Option<String>,
}

impl Patch {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let text = match &self.patch_file {
            Some(file) => link.call.read(file)?,
            None => self.patch.clone().unwrap_or_default().into_bytes(),
        };
        let body =
            yaml::parse(&text, &mut Oddities::default()).map_err(|why| usage(format_args!("the patch: {why}")))?;
        refuse_stand_ins(&body)?;
        let (kind, object) = Targets::of(&self.target).one_unredacted(link).await?;
        let sort = self.sort.unwrap_or(if kind.is_built_in() { PatchType::Strategic } else { PatchType::Merge });
        match (&body, sort == PatchType::Json) {
            (Value::List(_), true) | (Value::Map(_), false) => {}
            _ => return Err(usage("a patch is an object, or with --type json a list of operations")),
        }
        // These could carry a hidden value to where it is shown, or test a guess at it.
        let reads =
            body.as_list().unwrap_or_default().iter().any(|it| matches!(it.text("op"), "copy" | "move" | "test"));
        if reads && !hidden_in(&object).is_empty() {
            link.access()
                .require(Grant::RevealSecret)
                .map_err(|error| error.about("copy, move and test on an object with secrets"))?;
        }
        let step = Step::on(&kind, &object, Action::Patch { body: Stored(body), sort });
        Ok(step.through(self.subresource.as_deref().unwrap_or_default()).into())
    }
}

#[derive(clap::Args)]
pub(crate) struct Tag {
    /// The objects, and then KEY=VALUE to set or KEY- to remove
    #[arg(value_name = "TARGET... SETTING", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Allow a value to be replaced
    #[arg(long)]
    overwrite: bool,
}

impl Tag {
    /// `field` is `metadata.labels` or `metadata.annotations`.
    pub(crate) async fn propose(&self, link: &Link<'_>, field: &str) -> Result<Proposal> {
        let (targets, settings) = split_at_settings(&self.words)?;
        let change = |object: &mut coracle_object::Map| {
            let entries = slot(object, field).make_map();
            for word in settings {
                match setting(word)? {
                    (key, None) => drop(entries.remove(key)),
                    (key, Some(value))
                        if self.overwrite || entries.get(key).is_none_or(|old| old.as_str() == Some(value)) =>
                    {
                        entries.insert(key, value)
                    }
                    (key, _) => {
                        return Err(
                            Code::ResourceConflict.says(format_args!("{key} has another value: add --overwrite"))
                        );
                    }
                }
            }
            Ok(())
        };
        self.scope.edit(link, targets, change).await
    }
}
