//! A document is spelled and encoded an entry at a time, so that its megabytes are never in memory together.

use std::collections::btree_map;
use std::vec;

use bytes::Bytes;
use coracle_object::{Map, Text, Value, json, map};

use super::definitions::Definition;
use super::descriptions::Descriptions;
use super::dialect::Dialect;
use super::operation::{Operation, Path};
use super::{custom, gnostic};
use crate::present::CHUNK_BYTES;
use crate::version::RELEASE;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    V2Json,
    V2Protobuf,
    V3Json,
}

/// Yields its encoding in chunks.
pub(super) struct Document {
    format: Format,
    paths: vec::IntoIter<Path>,
    definitions: btree_map::IntoIter<Text, Definition>,
    descriptions: Descriptions,
    is_of_custom_group: bool,
    /// Encoded, and not yet taken.
    out: Vec<u8>,
}

impl Document {
    /// There must be a path, and it must refer to a definition.
    pub(super) fn new(format: Format, mut paths: Vec<Path>) -> Self {
        paths.sort_by(|a, b| a.url.cmp(&b.url));
        let mentioned = paths.iter().flat_map(|path| &path.operations).flat_map(Operation::definitions);
        let definitions = Definition::reachable_from(mentioned);
        let is_of_custom_group =
            format == Format::V3Json && definitions.values().any(|it| matches!(it, Definition::Custom(_)));
        let (paths, definitions, descriptions) = (paths.into_iter(), definitions.into_iter(), Descriptions::built_in());
        let mut document = Self { format, paths, definitions, descriptions, is_of_custom_group, out: Vec::new() };
        document.write_heading();
        document
    }

    fn dialect(&self) -> Dialect {
        if self.format == Format::V3Json { Dialect::V3 } else { Dialect::V2 }
    }

    fn write_heading(&mut self) {
        let info = map! { "title": "Kubernetes", "version": RELEASE };
        let heading = match self.dialect() {
            Dialect::V2 => map! {
                "swagger": "2.0", "info": info, "securityDefinitions": security_schemes(),
                "security": Value::from_iter([map! { "BearerToken": Vec::new() }]),
            },
            Dialect::V3 => map! { "openapi": "3.0.0", "info": info },
        };
        if self.format == Format::V2Protobuf {
            return gnostic::write(&heading, &mut self.out);
        }
        self.write_left_open(&heading);
        self.out.extend_from_slice(br#""paths":{"#);
    }

    fn write_path(&mut self, path: &Path) {
        self.write_entry("paths", &path.url, self.dialect().path(path));
        match (self.format, self.paths.len()) {
            (Format::V2Protobuf, _) => {}
            (_, 1..) => self.out.push(b','),
            (Format::V2Json, 0) => self.out.extend_from_slice(br#"},"definitions":{"#),
            (Format::V3Json, 0) => {
                self.out.extend_from_slice(br#"},"components":"#);
                self.write_left_open(&map! { "securitySchemes": security_schemes() });
                self.out.extend_from_slice(br#""schemas":{"#);
            }
        }
    }

    fn write_definition(&mut self, name: &str, definition: &Definition) {
        let mut spelled = definition.spell(self.dialect());
        if self.is_of_custom_group && matches!(definition, Definition::Record(_)) {
            custom::narrow_kinds(&mut spelled);
        }
        self.descriptions.add_to(name, &mut spelled);
        self.write_entry("definitions", name, spelled);
        self.out.extend_from_slice(match (self.format, self.definitions.len()) {
            (Format::V2Protobuf, _) => b"",
            (_, 1..) => b",",
            (Format::V2Json, 0) => b"}}",
            (Format::V3Json, 0) => b"}}}",
        });
    }

    fn write_entry(&mut self, section: &str, name: &str, entry: Map) {
        if self.format == Format::V2Protobuf {
            // Protobuf merges messages that follow one another, so each entry is sent as a document of its own.
            return gnostic::write(&Map::from_iter([(section, Map::from_iter([(name, entry)]))]), &mut self.out);
        }
        json::write_text(name, &mut self.out);
        self.out.push(b':');
        json::write_map(&entry, &mut self.out);
    }

    /// A JSON object to which more entries are to be added.
    fn write_left_open(&mut self, start: &Map) {
        json::write_map(start, &mut self.out);
        self.out.pop();
        self.out.push(b',');
    }
}

impl Iterator for Document {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        self.out.reserve(CHUNK_BYTES * 5 / 4);
        while self.out.len() < CHUNK_BYTES {
            if let Some(path) = self.paths.next() {
                self.write_path(&path);
            } else if let Some((name, definition)) = self.definitions.next() {
                self.write_definition(&name, &definition);
            } else {
                break;
            }
        }
        (!self.out.is_empty()).then(|| std::mem::take(&mut self.out).into())
    }
}

fn security_schemes() -> Map {
    let description = "The word Bearer, and then a token.";
    map! { "BearerToken": map! { "type": "apiKey", "name": "authorization", "in": "header", "description": description } }
}
