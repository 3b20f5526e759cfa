//! `coracle convert`.

mod autoscaler;
mod definition;
mod layout;
mod others;
mod references;
mod rewrite;
mod versions;
mod workloads;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use coracle_kinds::Kind;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Value, map};
use versions::Fate;
pub(super) use versions::{KUSTOMIZE, advice};

use super::documents::Document;
use super::finding::Severity;
use super::read::{self, File};
use super::{Finding, Manifest, Remark, loose};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A manifest file, a folder of them, or `-` for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Replace each file that needs a change, and print none
    #[arg(short, long, conflicts_with = "output")]
    in_place: bool,
    /// Print the files as they were written, or their objects as one JSON List
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) fn run(Options { paths, in_place, output }: Options) -> Result<ExitCode> {
    anyhow::ensure!(!in_place || !paths.contains(&"-".into()), "standard input cannot be converted --in-place");
    let mut findings = Vec::new();
    let (mut files, served) = (read::files(&paths, &mut findings), coracle_kinds::built_in());
    for file in &mut files {
        let is_changed = convert_file(file, &served, &mut findings);
        if let Some(path) = file.path.as_ref().filter(|_| in_place && is_changed)
            && let Err(cause) = replace(path, &file.text)
        {
            let why = Remark::error("", format_args!("cannot replace it, so it is as it was: {cause:#}"));
            findings.push(Finding::in_file(&path.to_string_lossy(), 0, why));
        }
    }
    match output {
        _ if in_place => {}
        Format::Text => output::print(|out| concatenate(&files, out))?,
        Format::Json => {
            let documents = files.iter().flat_map(|file| &file.documents);
            let items = documents.flat_map(|document| document.manifests(&mut Vec::new())).map(|found| found.object);
            output::print_json(&Value::from(
                map! { "apiVersion": "v1", "kind": "List", "items": Value::from_iter(items) },
            ))?;
        }
    }
    findings.sort_by_key(Finding::position);
    let mut log = io::BufWriter::new(io::stderr());
    // The exit status still tells, if no one reads these.
    let _ = findings.iter().try_for_each(|finding| writeln!(log, "{finding}"));
    Ok(if findings.iter().any(|finding| finding.remark.is_error()) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Says whether anything changed. Every byte outside the documents that did is kept.
fn convert_file(file: &mut File, served: &[Kind], findings: &mut Vec<Finding>) -> bool {
    let (mut text, mut copied) = (String::new(), 0);
    for document in &mut file.documents {
        let converted = convert_document(document, served, findings);
        if converted == document.value {
            continue;
        }
        match rewrite::document(&file.text[document.range.clone()], &document.value, &converted) {
            Some(rewritten) => {
                text.extend([&file.text[copied..document.range.start], &rewritten]);
                (copied, document.value) = (document.range.end, converted);
            }
            None => {
                let why = Remark::error("", "it cannot be written back faithfully, so it is as it was");
                findings.push(document.source.finding(document.source.line_of(""), why));
            }
        }
    }
    file.text.replace_range(..copied, &text);
    copied > 0
}

fn convert_document(document: &Document, served: &[Kind], findings: &mut Vec<Finding>) -> Value {
    let (mut converted, mut strangers, mut is_whole) = (document.value.clone(), Vec::new(), true);
    for manifest in document.manifests(&mut strangers) {
        let (object, mut remarks) = convert_object(&manifest, served);
        if remarks.iter().any(Remark::is_error) {
            remarks.retain(Remark::is_error);
            is_whole = false;
        } else if object.as_map() != Some(&manifest.object)
            && let Some(place) = loose::get_mut(&mut converted, &manifest.prefix)
        {
            *place = object;
        }
        findings.extend(remarks.into_iter().map(|remark| manifest.locate(remark)));
    }
    // Folders of manifests hold other YAML too, which is none the worse for passing through.
    strangers.iter_mut().for_each(|finding| finding.remark.severity = Severity::Warning);
    findings.append(&mut strangers);

    let api_version = loose::text(&document.value, "apiVersion");
    if let Some(kind) = loose::text(&document.value, "kind").strip_suffix("List").filter(|_| is_whole)
        && let Some(successor) = versions::successor(TypeMeta { api_version, kind })
    {
        converted.make_map().insert("apiVersion", successor);
    }
    converted
}

fn convert_object(manifest: &Manifest, served: &[Kind]) -> (Value, Vec<Remark>) {
    let (mut object, mut remarks) = (Value::from(manifest.object.clone()), Vec::new());
    match versions::fate(manifest.type_meta()) {
        Some(Fate::Moved(successor, adapt)) => {
            remarks
                .push(Remark::note("apiVersion", format_args!("{} is now {successor}", manifest.text("apiVersion"))));
            remarks.extend(adapt(&mut object).err());
            object.make_map().insert("apiVersion", successor);
        }
        Some(Fate::Stranded(_)) => remarks.extend(advice(manifest.type_meta())),
        None => remarks.extend(versions::doubt(manifest.type_meta(), served)),
    }
    references::update(&mut object, &mut remarks);
    (object, remarks)
}

/// Prints files as one stream: JSON if they all are, and otherwise YAML.
fn concatenate(files: &[File], out: &mut dyn Write) -> io::Result<()> {
    let is_json = |file: &File| {
        file.path.as_deref().and_then(Path::extension).is_some_and(|end| end.eq_ignore_ascii_case("json"))
    };
    let marker = if files.iter().all(is_json) { "" } else { "---\n" };
    for (index, file) in files.iter().enumerate() {
        if index > 0 {
            let line_end = if files[index - 1].text.ends_with('\n') { "" } else { "\n" };
            write!(out, "{line_end}{}", if file.text.starts_with("---") { "" } else { marker })?;
        }
        out.write_all(file.text.as_bytes())?;
    }
    Ok(())
}

/// The file changes whole or not at all. It keeps its mode, and a link to it stays a link.
fn replace(path: &Path, text: &str) -> Result<()> {
    let path = fs::canonicalize(path)?;
    let metadata = fs::metadata(&path)?;
    anyhow::ensure!(metadata.is_file(), "it is not an ordinary file");
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("it is in no folder")?)?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    file.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}
