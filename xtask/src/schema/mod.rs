//! Gathers the facts about every built-in type into one table. Go's struct tags give names, order and presence; the
//! proto files give wire types; the served OpenAPI gives the rest.

mod go;
mod openapi;
mod proto;
mod table;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A folder with the release's api, apimachinery, apiextensions-apiserver and kube-aggregator modules
    #[arg(long)]
    sources: PathBuf,
    /// A folder with each document that its kube-apiserver serves under /openapi/v3, as a file of any name
    #[arg(long)]
    openapi: PathBuf,
}

/// Types that travel on the wire, though no OpenAPI document describes them.
const UNDESCRIBED: &[(&str, &[&str])] = &[
    ("io.k8s.api.admission.v1", &["AdmissionReview"]),
    ("io.k8s.api.apidiscovery.v2", &["APIGroupDiscoveryList"]),
    ("io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1", &["ConversionReview"]),
    ("io.k8s.api.autoscaling.v1", &["HorizontalPodAutoscalerCondition", "MetricSpec", "MetricStatus"]),
    ("io.k8s.api.core.v1", &["PodStatusResult", "RangeAllocation", "SerializedReference"]),
    ("io.k8s.api.core.v1", &["NodeProxyOptions", "PodProxyOptions", "ServiceProxyOptions"]),
    ("io.k8s.api.core.v1", &["PodAttachOptions", "PodExecOptions", "PodLogOptions", "PodPortForwardOptions"]),
    ("io.k8s.apimachinery.pkg.apis.meta.v1", &["CreateOptions", "GetOptions", "ListOptions", "PatchOptions"]),
    ("io.k8s.apimachinery.pkg.apis.meta.v1", &["UpdateOptions", "PartialObjectMetadataList"]),
];

/// One Go package, such as `io.k8s.api.apps.v1`.
struct Package {
    group: String,
    structs: BTreeMap<String, Vec<go::Field>>,
    messages: BTreeMap<String, proto::Message>,
}

impl Package {
    fn read(options: &Options, name: &str) -> Result<Self> {
        let folder = options.sources.join(name.trim_start_matches("io.k8s.").replace('.', "/"));
        let read = || -> Result<Self> {
            let mut source = String::new();
            for entry in fs::read_dir(&folder)? {
                let path = entry?.path();
                if path.to_str().is_some_and(|path| path.ends_with(".go") && !path.ends_with("_test.go")) {
                    source += &fs::read_to_string(path)?;
                }
            }
            let messages = proto::messages(&fs::read_to_string(folder.join("generated.proto"))?, name);
            Ok(Self { group: go::group_name(&source)?, structs: go::structs(&source), messages })
        };
        read().with_context(|| format!("reading {}", folder.display()))
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let definitions = openapi::definitions(&options.openapi)?;
    let undescribed =
        UNDESCRIBED.iter().flat_map(|(package, names)| names.iter().map(move |name| format!("{package}.{name}")));
    let mut pending: Vec<String> = definitions.keys().cloned().chain(undescribed).collect();
    pending.retain(|name| !name.ends_with(".meta.v1.Patch") && !name.ends_with(".version.Info"));

    let mut packages = BTreeMap::new();
    let mut records: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
    while let Some(full_name) = pending.pop() {
        let (package_name, name) = full_name.rsplit_once('.').context("a type has no package")?;
        if table::own_codec(&full_name).is_some()
            || records.get(package_name).is_some_and(|done| done.contains_key(name))
        {
            continue;
        }
        if !packages.contains_key(package_name) {
            packages.insert(package_name.to_owned(), Package::read(options, package_name)?);
        }
        let lines = table::record(&packages[package_name], name, definitions.get(&full_name), &mut pending);
        let lines = lines.with_context(|| format!("describing {full_name}"))?;
        records.entry(package_name.to_owned()).or_default().insert(name.to_owned(), lines);
    }

    let mut text = table::HEADING.to_owned();
    for (name, records) in records {
        text += &table::package(&name, &packages[&name]);
        text.extend(records.into_values());
    }
    Ok(fs::write(crate::project_root().join("crates/api/schema.txt"), text)?)
}
