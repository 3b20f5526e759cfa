//! `set`.

use coracle_object::{Map, Value};

use super::access::Subjects;
use super::{Scope, pairs, setting, split_at_settings};
use crate::error::{Result, usage};
use crate::link::{Link, Targets};
use crate::loose::{Loose, object, slot};
use crate::plan::Proposal;

#[derive(clap::Args)]
pub(crate) struct Words {
    /// The objects, and then what to set
    #[arg(value_name = "TARGET... VALUE", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Subcommand)]
pub(crate) enum Set {
    /// Set containers' images, as CONTAINER=IMAGE. * stands for all
    Image(Words),
    /// Set variables, as KEY=VALUE, or remove them, as KEY-
    Env {
        #[command(flatten)]
        given: Words,
        /// Only this container
        #[arg(short, long, value_name = "NAME")]
        containers: Option<String>,
        /// Refer to each key of secret/NAME or configmap/NAME
        #[arg(long, value_name = "TYPE/NAME")]
        from: Option<String>,
    },
    /// Set requests and limits
    Resources {
        #[command(flatten)]
        given: Words,
        /// Only this container
        #[arg(short, long, value_name = "NAME")]
        containers: Option<String>,
        /// Such as cpu=100m,memory=256Mi
        #[arg(long, value_name = "AMOUNTS", value_delimiter = ',', required_unless_present = "limits")]
        requests: Vec<String>,
        /// Such as memory=1Gi
        #[arg(long, value_name = "AMOUNTS", value_delimiter = ',')]
        limits: Vec<String>,
    },
    /// Set a Service's selector, as KEY=VALUE,...
    Selector(Words),
    /// Set the ServiceAccount of a workload's pods
    #[command(visible_alias = "sa")]
    Serviceaccount(Words),
    /// Add subjects to a RoleBinding or ClusterRoleBinding
    Subject {
        #[command(flatten)]
        given: Words,
        #[command(flatten)]
        subjects: Subjects,
    },
}

impl Set {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        match self {
            Self::Image(Words { words, scope }) => {
                let (targets, images) = split_at_settings(words)?;
                let images = pairs(images)?;
                let set = |object: &mut Map, name, image: &Value| {
                    each_container(object, Some(name), |it| it.insert("image", image.clone()))
                };
                scope
                    .edit(link, targets, |object| images.iter().try_for_each(|(name, image)| set(object, name, image)))
                    .await
            }
            Self::Env { given: Words { words, scope }, containers, from } => {
                let (targets, settings) = split_at_settings(words)
                    .or_else(|error| from.as_ref().map(|_| (&words[..], &[][..])).ok_or(error))?;
                let mut changes = if let Some(source) = from { references(link, source).await? } else { Vec::new() };
                for word in settings {
                    let (name, value) = setting(word)?;
                    changes.push((name.to_owned(), value.map(|value| object!({ "name": name, "value": value }))));
                }
                scope
                    .edit(link, targets, |object| {
                        each_container(object, containers.as_deref(), |it| set_variables(it, &changes))
                    })
                    .await
            }
            Self::Resources { given: Words { words, scope }, containers, requests, limits } => {
                let patch = object!({ "resources": { "requests": Value::from(pairs(requests)?), "limits": Value::from(pairs(limits)?) } });
                let set = |container: &mut Map| *container = coracle_merge::merge_patch(container, &patch);
                scope.edit(link, words, |object| each_container(object, containers.as_deref(), set)).await
            }
            Self::Selector(Words { words, scope }) => {
                let (targets, labels) = split_at_settings(words)?;
                let labels = pairs(&Vec::from_iter(labels.iter().flat_map(|word| word.split(',')).map(String::from)))?;
                let set = |object: &mut Map| {
                    *slot(object, "spec.selector") = labels.clone().into();
                    (object.kind() == "Service")
                        .then_some(())
                        .ok_or_else(|| usage("only a Service's selector can be set"))
                };
                scope.edit(link, targets, set).await
            }
            Self::Serviceaccount(Words { words, scope }) => {
                let (name, targets) = words.split_last().ok_or_else(|| usage("name a ServiceAccount"))?;
                let set =
                    |object: &mut Map| pod_spec(object).map(|spec| spec.insert("serviceAccountName", name.as_str()));
                scope.edit(link, targets, set).await
            }
            Self::Subject { given: Words { words, scope }, subjects } => {
                let subjects = subjects.listed()?;
                let add = |binding: &mut Map| {
                    super::access::add_missing(binding, "subjects", &subjects);
                    Ok(())
                };
                scope.edit(link, words, add).await
            }
        }
    }
}

fn pod_spec(object: &mut Map) -> Result<&mut Map> {
    let path = object.template_path().ok_or_else(|| usage("it has no pods"))?;
    Ok(slot(object, &format!("{path}.spec")).make_map())
}

/// With no name, every ordinary container.
fn each_container(object: &mut Map, name: Option<&str>, change: impl Fn(&mut Map)) -> Result<()> {
    let lists = pod_spec(object)?
        .iter_mut()
        .filter(|(key, _)| *key == "containers" || name.is_some() && *key == "initContainers");
    let containers = lists.flat_map(|(_, list)| list.make_list());
    let chosen = containers.filter(|it| name.is_none_or(|name| name == "*" || name == it.text("name")));
    match chosen.map(|container| change(container.make_map())).count() {
        0 => Err(usage(format_args!("it has no container {:?}", name.unwrap_or_default()))),
        _ => Ok(()),
    }
}

fn set_variables(container: &mut Map, changes: &[(String, Option<Map>)]) {
    let variables = container.slot("env").make_list();
    for (name, change) in changes {
        match (variables.iter_mut().find(|it| it.text("name") == name), change) {
            (Some(variable), Some(new)) => *variable = new.clone().into(),
            (None, Some(new)) => variables.push(new.clone().into()),
            (_, None) => variables.retain(|it| it.text("name") != name),
        }
    }
}

async fn references(link: &Link<'_>, source: &str) -> Result<Vec<(String, Option<Map>)>> {
    let source = Targets::of([source]).one(link).await?;
    let sort = match source.kind() {
        "Secret" => "secretKeyRef",
        "ConfigMap" => "configMapKeyRef",
        _ => return Err(usage("--from takes secret/NAME or configmap/NAME")),
    };
    let reference = |key: &coracle_object::Text| {
        let name = key.to_uppercase().replace(['-', '.'], "_");
        (name.clone(), Some(object!({ "name": name, "valueFrom": { sort: { "name": source.name(), "key": key } } })))
    };
    Ok(source.entries("data").keys().map(reference).collect())
}
