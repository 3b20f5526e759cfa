//! The verbs that take files: `apply`, `diff`, `create -f` and `replace`.

use std::path::{Path, PathBuf};

use coracle_client::manifests::{Manifest, read};
use coracle_object::{Map, Value};

use super::{random_suffix, three_way};
use crate::answer::{CUT, Doc};
use crate::call::{Caller, address};
use crate::error::{Code, Error, Result};
use crate::link::{Kind, Link};
use crate::loose::{self, Loose, slot};
use crate::plan::step::merge_patch_between;
use crate::plan::{Action, MAX_STEPS, Proposal, Step};
use crate::redact::{LAST_APPLIED, MARK, last_applied};

#[derive(Clone, clap::Args)]
pub(crate) struct Files {
    /// A file or folder of manifests, or - for standard input
    #[arg(short, long, value_name = "PATH", required = true)]
    pub(crate) filename: Vec<PathBuf>,
}

fn invalid(error: anyhow::Error) -> Error {
    Code::InputInvalid.says(format_args!("{error:#}")).fixed_by("help apply")
}

/// An answer's stand-ins must never be written back as values.
pub(super) fn refuse_stand_ins(value: &Value) -> Result<()> {
    let text = Doc::from(value).plain();
    match text.contains(MARK) || text.contains(&format!("{CUT}from ")) {
        true => Err(Code::InputInvalid
            .says("it holds a value that an answer had redacted or cut: patch the fields that you mean")
            .fixed_by("help patch")),
        false => Ok(()),
    }
}

impl Files {
    fn read(&self, link: &Link<'_>) -> Result<Vec<Manifest>> {
        let (call, input) = (link.call, Path::new("-"));
        if let Caller::Tool { .. } = call.caller {
            self.filename.iter().filter(|path| *path != input).try_for_each(|_| call.require_shell("a local file"))?;
            return read::from_text("input", &String::from_utf8_lossy(&call.read(input)?)).map_err(invalid);
        }
        match self.filename.iter().find(|path| *path != input && !path.exists()) {
            Some(path) => Err(Code::InputNotFound.says(format_args!("there is no file {}", path.display()))),
            None => read::read(&self.filename).map_err(invalid),
        }
    }

    /// Each with its namespace and name settled, after those that it needs, and with the version that it states.
    pub(super) async fn objects(&self, link: &Link<'_>) -> Result<Vec<(Kind, Map, Option<String>)>> {
        let mut manifests = self.read(link)?;
        if manifests.len() > MAX_STEPS {
            return Err(Code::SelectionLimit
                .says(format_args!("there are {} objects, and a plan takes {MAX_STEPS}", manifests.len())));
        }
        manifests.sort_by_key(Manifest::stage);
        let mut objects = Vec::new();
        for manifest in &manifests {
            let flaw = |field, why: &str| invalid(manifest.error(field, why));
            let (api_version, name) = (manifest.text("apiVersion"), manifest.text("kind"));
            let kind = link.kind_of(api_version, name).await?.or_else(|| defined_in(&manifests, api_version, name));
            let kind = kind.ok_or_else(|| {
                flaw("kind", &format!("the cluster serves no {name} in {api_version}")).fixed_by("api-resources")
            })?;
            let mut object = manifest.config();
            object.remove("status");
            refuse_stand_ins(&object.clone().into()).map_err(|error| flaw("", &error.message))?;
            let generated = manifest.metadata("generateName").map(|start| start.to_owned() + &random_suffix());
            let name = manifest.metadata("name").map(String::from).or(generated);
            *slot(&mut object, "metadata.name") =
                name.ok_or_else(|| flaw("metadata", "an object needs a metadata.name"))?.into();
            let namespace = manifest.metadata("namespace").unwrap_or(&link.namespace);
            if !kind.is_namespaced {
                loose::remove(&mut object, &["metadata", "namespace"]);
            } else if link.call.flags.namespace.as_ref().is_some_and(|given| given != namespace) {
                return Err(flaw(
                    "metadata.namespace",
                    &format!("its namespace is {namespace}, and -n says {}", link.namespace),
                ));
            } else {
                *slot(&mut object, "metadata.namespace") = namespace.into();
            }
            objects.push((kind, object, manifest.metadata("resourceVersion").map(String::from)));
        }
        Ok(objects)
    }

    /// `step` is given each object and, if there is one, the live one.
    pub(super) async fn steps(
        &self,
        link: &Link<'_>,
        step: impl Fn(&Kind, Map, Option<Map>) -> Result<Option<Step>>,
    ) -> Result<Proposal> {
        let mut steps = Vec::new();
        for (kind, object, _) in self.objects(link).await? {
            let live = link.unredacted_if_any(&kind.url(object.namespace(), object.name())).await?;
            steps.extend(step(&kind, object, live)?);
        }
        Ok(steps.into())
    }

    pub(crate) async fn create(&self, link: &Link<'_>) -> Result<Proposal> {
        Ok(Vec::from_iter(self.objects(link).await?.into_iter().map(|(kind, object, _)| Step::create(&kind, object)))
            .into())
    }

    pub(crate) async fn replace(&self, link: &Link<'_>) -> Result<Proposal> {
        let mut steps = Vec::new();
        for (kind, object, version) in self.objects(link).await? {
            let live = link.unredacted_if_any(&kind.url(object.namespace(), object.name())).await?;
            let live = live.ok_or_else(|| absent(&object))?;
            if version.is_some_and(|version| version != live.text("metadata.resourceVersion")) {
                let why = "has been written to since the manifest's resourceVersion: get it again";
                let again = format!("get {} -o yaml", address(&live));
                return Err(Code::ResourceConflict.says(format_args!("{} {why}", live.title())).fixed_by(again));
            }
            steps.push(Step::on(&kind, &live, Action::Replace(object.into())));
        }
        Ok(steps.into())
    }
}

pub(super) fn absent(object: &Map) -> Error {
    Code::ResourceNotFound.says(format_args!("there is no {}", object.title()))
}

/// A kind that one of the manifests defines.
fn defined_in(manifests: &[Manifest], api_version: &str, name: &str) -> Option<Kind> {
    let (group, version) = api_version.split_once('/')?;
    let definitions =
        manifests.iter().map(|manifest| &manifest.object).filter(|it| it.kind() == "CustomResourceDefinition");
    let spec = definitions
        .map(|it| it.find("spec"))
        .find(|spec| spec.text("group") == group && spec.text("names.kind") == name)?;
    let [group, version, kind, plural] = [group, version, name, spec.text("names.plural")].map(String::from);
    Some(Kind { group, version, kind, plural, is_namespaced: spec.text("scope") == "Namespaced", ..Kind::default() })
}

#[derive(clap::Args)]
pub(crate) struct Apply {
    #[command(flatten)]
    files: Files,
    /// Have the server merge, and refuse to take fields that others manage
    #[arg(long)]
    server_side: bool,
    /// Take those fields. A person must approve
    #[arg(long, requires = "server_side")]
    force_conflicts: bool,
}

impl Apply {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let step = |kind: &Kind, mut object: Map, live: Option<Map>| {
            if self.server_side {
                let action = Action::Apply { body: object.clone().into(), is_forced: self.force_conflicts };
                return Ok(Some(Step { before: live.map(Into::into), ..Step::anew(kind, &object, action) }));
            }
            loose::remove(&mut object, &["metadata", "annotations", LAST_APPLIED]);
            link.call.redactor.learn_from(&object);
            let record = format!("{}\n", Value::from(object.clone()));
            slot(&mut object, "metadata.annotations").make_map().insert(LAST_APPLIED, record);
            let Some(live) = live else { return Ok(Some(Step::create(kind, object))) };
            let mut last = last_applied(&live).unwrap_or_default();
            // What an exported manifest once said of these does not make them ours to remove.
            last.remove("status");
            slot(&mut last, "metadata")
                .make_map()
                .retain(|key, _| ["labels", "annotations", "finalizers", "ownerReferences"].contains(&key));
            // A key that was given as text is stored under `data`.
            for key in last.entries("stringData").clone().keys().filter(|_| kind.kind == "Secret") {
                slot(&mut last, "data").make_map().insert(key, "");
            }
            let merged = three_way::merged(&live, &last, &object, kind.record());
            Ok(Some(Step::merge(kind, &live, merge_patch_between(&live, &merged))))
        };
        self.files.steps(link, step).await
    }
}
