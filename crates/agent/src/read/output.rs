//! The forms that `-o` names.

use std::io::Write;
use std::str::FromStr;

use itertools::Itertools;

use crate::answer::{Doc, Format};

#[derive(Clone)]
pub(super) struct Output {
    pub(super) spelling: String,
    pub(super) form: Form,
}

#[derive(Clone, PartialEq)]
pub(super) enum Form {
    Rows,
    Wide,
    Table,
    Names,
    Whole(Format),
    Template(String),
    Columns(Vec<(String, String)>),
}

impl FromStr for Output {
    type Err = &'static str;

    fn from_str(spelling: &str) -> Result<Self, Self::Err> {
        let form = match spelling.split_once('=').unwrap_or((spelling, "")) {
            ("json", "") => Form::Whole(Format::Json),
            ("yaml", "") => Form::Whole(Format::Yaml),
            ("name", "") => Form::Names,
            ("wide", "") => Form::Wide,
            ("table", "") => Form::Table,
            ("jsonpath", template) if !template.is_empty() => Form::Template(template.into()),
            ("custom-columns", list) => {
                let pairs =
                    list.split(',').map(|pair| pair.split_once(':').map(|(name, path)| (name.into(), path.into())));
                Form::Columns(pairs.collect::<Option<_>>().ok_or("expected custom-columns=NAME:PATH,...")?)
            }
            _ => {
                return Err(
                    "expected json, yaml, name, wide, table, jsonpath=TEMPLATE or custom-columns=NAME:PATH,...",
                );
            }
        };
        Ok(Self { spelling: spelling.into(), form })
    }
}

/// As kubectl prints.
pub(super) fn aligned(rows: &[Doc]) -> String {
    let heading = rows.first().map(|row| row.fields().iter().map(|(key, _)| key.to_uppercase()).join("\t"));
    let cell = |cell: &Doc| if cell.is_blank() { "<none>".into() } else { cell.plain().replace(['\t', '\n'], " ") };
    let lines = rows.iter().map(|row| row.fields().iter().map(|(_, value)| cell(value)).join("\t"));
    let mut writer = tabwriter::TabWriter::new(Vec::new()).padding(3);
    let _ = writeln!(writer, "{}", heading.into_iter().chain(lines).join("\n"));
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}
