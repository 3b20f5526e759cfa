//! Finds and reads the files of manifests.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::documents::{self, Document};
use super::{Finding, Manifest, Remark};

const MAX_FILE_BYTES: u64 = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const STANDARD_INPUT: &str = "standard input";

pub struct File {
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    pub text: String,
    pub documents: Vec<Document>,
}

/// Each path is a file, a folder to search, or `-` for standard input. The first error ends it.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let mut findings = Vec::new();
    unless_flawed(manifests(paths, &mut findings), findings)
}

/// The same for text that is in no file.
pub fn from_text(name: &str, text: &str) -> Result<Vec<Manifest>> {
    let mut findings = Vec::new();
    let documents = documents::parse(name, text, &mut findings);
    unless_flawed(documents.iter().flat_map(|document| document.manifests(&mut findings)).collect(), findings)
}

fn unless_flawed(manifests: Vec<Manifest>, findings: Vec<Finding>) -> Result<Vec<Manifest>> {
    for finding in findings {
        if finding.remark.is_error() {
            return Err(finding.into());
        }
        tracing::warn!("{}", anyhow::Error::from(finding));
    }
    Ok(manifests)
}

/// All the objects that can be read, whatever is wrong with the rest.
pub fn manifests(paths: &[PathBuf], findings: &mut Vec<Finding>) -> Vec<Manifest> {
    let documents = files(paths, findings).into_iter().flat_map(|file| file.documents);
    documents.flat_map(|document| document.manifests(findings)).collect()
}

pub fn files(paths: &[PathBuf], findings: &mut Vec<Finding>) -> Vec<File> {
    let mut files = Vec::new();
    for path in paths {
        let (files_before, findings_before) = (files.len(), findings.len());
        let is_input = path == Path::new("-");
        let found = if is_input { vec![None] } else { paths_in(path, findings).into_iter().map(Some).collect() };
        for path in found {
            match File::read(path, findings) {
                Ok(file) => files.push(file),
                Err(finding) => findings.push(*finding),
            }
        }
        // What feeds a pipe may have failed, and that must not pass for success.
        if findings.len() == findings_before && files[files_before..].iter().all(|file| file.documents.is_empty()) {
            let name = if is_input { STANDARD_INPUT.into() } else { path.to_string_lossy() };
            findings.push(Finding::in_file(&name, 0, Remark::error("", format_args!("{name} holds no objects"))));
        }
    }
    files
}

fn paths_in(path: &Path, findings: &mut Vec<Finding>) -> Vec<PathBuf> {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_manifest = |entry: &DirEntry| {
        let extension = entry.path().extension().unwrap_or_default();
        let is_named_so = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        (entry.depth() == 0 || is_named_so) && !entry.file_type().is_dir()
    };
    let mut note = |error: walkdir::Error| {
        let cause = error.io_error().map_or_else(|| error.to_string(), io::Error::to_string);
        findings.push(unreadable(&error.path().unwrap_or(path).to_string_lossy(), cause));
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
    entries.filter_map(|entry| entry.map_err(&mut note).ok()).filter(is_manifest).map(DirEntry::into_path).collect()
}

fn unreadable(name: &str, cause: impl Display) -> Finding {
    Finding::in_file(name, 0, Remark::error("", format_args!("cannot read {name}: {cause}")))
}

impl File {
    fn read(path: Option<PathBuf>, findings: &mut Vec<Finding>) -> Result<Self, Box<Finding>> {
        let name = path.as_deref().map_or(STANDARD_INPUT.into(), Path::to_string_lossy);
        let mut bytes = Vec::new();
        let read = match &path {
            Some(path) => {
                std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            }
            None => io::stdin().take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes),
        };
        if read.map_err(|cause| unreadable(&name, cause))? as u64 > MAX_FILE_BYTES {
            let why = format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return Err(unreadable(&name, why).into());
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
            return Err(Finding::in_file(&name, line, Remark::error("", "the text is not UTF-8")).into());
        }
        let documents = documents::parse(&name, &text, findings);
        Ok(Self { path, text: text.into_owned(), documents })
    }
}
