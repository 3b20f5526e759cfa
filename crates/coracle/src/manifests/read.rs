//! Finds and parses manifests.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use coracle_object::{Value, json, yaml};
use walkdir::{DirEntry, WalkDir};

use super::{Manifest, Source};

const MAX_FILE_BYTES: u64 = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Each path is a file, a folder to search, or `-` for standard input.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        let before = manifests.len();
        if path == Path::new("-") {
            parse("standard input", std::io::stdin(), &mut manifests)?;
        } else {
            for file in files_in(path)? {
                let opened = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
                parse(&file.to_string_lossy(), opened, &mut manifests)?;
            }
        }
        ensure!(manifests.len() > before, "{} holds no objects to apply", path.display());
    }
    Ok(manifests)
}

fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| match error.io_error() {
            Some(cause) => anyhow!("cannot read {}: {cause}", error.path().unwrap_or(path).display()),
            None => anyhow!("cannot read {}: {error}", path.display()),
        })?;
        let extension = entry.path().extension().unwrap_or_default();
        let is_manifest = entry.depth() == 0 || EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        if is_manifest && !entry.file_type().is_dir() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn parse(file: &str, content: impl Read, manifests: &mut Vec<Manifest>) -> Result<()> {
    let mut bytes = Vec::new();
    content.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {file}"))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{file} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
        bail!("{file}, line {line}: the text is not UTF-8");
    }

    let mut lines_before = 0;
    let documents_in = |piece| {
        let documents = yaml::documents(piece).with_lines().after_lines(lines_before);
        lines_before += piece.matches('\n').count();
        documents
    };
    let documents = json::pieces(&text)
        .into_iter()
        .flat_map(documents_in)
        .filter(|read| !read.as_ref().is_ok_and(|document| document.value.is_null()));
    for (number, document) in (1..).zip(documents) {
        let document = document.map_err(|error| anyhow!("{file}, document {number}, {error}"))?;
        for note in document.oddities.notes() {
            tracing::warn!("{file}, document {number}: {note}; the last one counts");
        }
        let source = Source { file: file.to_owned(), number, first_line: document.line, lines: document.lines };
        unpack(document.value, &Arc::new(source), String::new(), manifests)?;
    }
    Ok(())
}

/// Adds `value`, or its items if it is a list.
fn unpack(value: Value, source: &Arc<Source>, prefix: String, manifests: &mut Vec<Manifest>) -> Result<()> {
    let manifest = Manifest { object: value.as_map().cloned().unwrap_or_default(), source: source.clone(), prefix };
    if value.as_map().is_none() {
        return Err(manifest.error("", format_args!("expected an object, found {}", value.sort())));
    }
    let text = |key| value.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
    let (Some(api_version), Some(kind)) = (text("apiVersion"), text("kind")) else {
        return Err(manifest.error("", "an object needs an apiVersion and a kind"));
    };
    let (Some(item_kind), Some(items)) = (kind.strip_suffix("List"), value.get("items")) else {
        manifests.push(manifest);
        return Ok(());
    };
    if items.as_list().is_none() && !items.is_null() {
        return Err(manifest.error("items", format_args!("items: expected an array, found {}", items.sort())));
    }
    for (index, item) in items.as_list().unwrap_or_default().iter().enumerate() {
        let mut item = item.clone();
        // The API leaves the type out of the items of a PodList, say.
        if let Value::Map(object) = &mut item
            && !object.contains_key("kind")
        {
            object.insert("apiVersion", api_version);
            object.insert("kind", item_kind);
        }
        let prefix = format!("{}.items[{index}]", manifest.prefix);
        unpack(item, source, prefix.trim_start_matches('.').to_owned(), manifests)?;
    }
    Ok(())
}
