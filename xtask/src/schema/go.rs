//! Reads struct tags out of gofmt-formatted source.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

pub(super) struct Field {
    /// Empty for an inline struct.
    pub(super) json_name: String,
    pub(super) json_options: Vec<String>,
    pub(super) number: Option<u32>,
    pub(super) is_pointer: bool,
}

pub(super) fn group_name(source: &str) -> Result<String> {
    let (_, rest) = source.split_once("\nconst GroupName = \"").context("no GroupName")?;
    Ok(rest.split('"').next().unwrap_or_default().to_owned())
}

pub(super) fn structs(source: &str) -> BTreeMap<String, Vec<Field>> {
    let mut structs = BTreeMap::new();
    let mut lines = source.lines();
    while let Some(line) = lines.next() {
        let Some((name, rest)) = line.strip_prefix("type ").and_then(|line| line.split_once(" struct")) else {
            continue;
        };
        let fields = match rest.trim() {
            "{" => lines.by_ref().take_while(|line| *line != "}").filter_map(field).collect(),
            _ => Vec::new(),
        };
        structs.insert(name.to_owned(), fields);
    }
    structs
}

fn field(line: &str) -> Option<Field> {
    let (declaration, tags) = line.split_once('`').filter(|_| !line.trim().starts_with("//"))?;
    let tag = |key: &str| Some(tags.split_once(&format!("{key}:\""))?.1.split('"').next()?.split(','));
    let mut json = tag("json")?.map(str::to_owned);
    Some(Field {
        json_name: json.next().filter(|name| name != "-")?,
        json_options: json.collect(),
        number: tag("protobuf").and_then(|mut parts| parts.nth(1)?.parse().ok()),
        is_pointer: declaration.split_whitespace().last()?.starts_with('*'),
    })
}
