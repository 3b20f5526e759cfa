//! Objects as rows, for `kubectl get`.

use coracle_api::Shape;
use coracle_api::autoscaling::v1::{Scale, shape};
use coracle_clock::Clock;
use coracle_kinds::table::age;
use coracle_merge::json_form;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Status, Value, json, map};
use coracle_store::{Object, Revision};

use super::Presenter;
use crate::handle::Call;

pub(super) struct Options {
    /// How much of its object a row carries: `None` for nothing, else whether it is whole.
    carries_whole: Option<bool>,
    clock: Clock,
}

impl Options {
    pub(super) fn of(call: &Call<'_>) -> Result<Self, Status> {
        let carries_whole = match call.query.text("includeObject") {
            "None" => None,
            "" | "Metadata" => Some(false),
            "Object" => Some(true),
            other => {
                return Err(Status::bad_request(format_args!(
                    "includeObject must be None, Metadata or Object, not {other:?}"
                )));
            }
        };
        Ok(Self { carries_whole, clock: call.server.registry.clock().clone() })
    }
}

impl Presenter {
    pub(super) fn table_of_one(
        &mut self,
        object: &Object,
        revision: Revision,
        with_headings: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let version = self.form.meta_version;
        out.extend(
            format!(r#"{{"kind":"Table","apiVersion":"{version}","metadata":{{"resourceVersion":"{revision}"}}"#)
                .bytes(),
        );
        self.headings(with_headings, out);
        out.extend_from_slice(br#","rows":["#);
        self.row(object, revision, out)?;
        out.extend_from_slice(b"]}");
        Ok(())
    }

    /// A Scale is not stored, and so has no kind to ask for its row.
    pub(super) fn table_of_scale(&self, scale: &Map) -> Vec<u8> {
        let Some(Options { carries_whole, clock }) = &self.table else { return Vec::new() };
        let (view, mut object) = (Scale::of(scale), json_form(shape::Scale::RECORD, scale));
        let (name_format, age_type) = if self.served.is_custom() { ("name", "date") } else { ("", "string") };
        let columns = [
            ("Name", "string", name_format, "The object's name.", Value::from(view.metadata().name())),
            ("Desired", "integer", "", "How many replicas are wanted.", view.spec().replicas().into()),
            ("Available", "integer", "", "How many there are.", view.status().replicas().into()),
            (
                "Age",
                age_type,
                "",
                "How long ago it was created.",
                age(*view.metadata().creation_timestamp(), clock.now()).into(),
            ),
        ];
        let headings = columns.iter().map(|(name, type_, format, description, _)| {
            map! { "name": *name, "type": *type_, "format": *format, "description": *description, "priority": 0 }
        });
        if *carries_whole == Some(false) {
            let TypeMeta { api_version, kind } = self.type_meta(false);
            object = map! { "apiVersion": api_version, "kind": kind, "metadata": object.remove("metadata") };
        }
        let row = map! { "cells": Value::from_iter(columns.iter().map(|column| column.4.clone())), "object": carries_whole.map(|_| object) };
        let table = map! {
            "kind": "Table", "apiVersion": self.form.meta_version, "metadata": map! { "resourceVersion": view.metadata().resource_version() },
            "columnDefinitions": Value::from_iter(headings), "rows": Value::from_iter([row]),
        };
        json::to_vec(&table.into())
    }

    pub(super) fn headings(&self, are_wanted: bool, out: &mut Vec<u8>) {
        let headings = self.served.rules.headings().into_iter().map(|heading| {
            map! {
                "name": heading.name, "type": heading.type_, "format": heading.format,
                "description": heading.description, "priority": heading.priority,
            }
        });
        out.extend_from_slice(br#","columnDefinitions":"#);
        json::write(&are_wanted.then(|| headings.collect::<Value>()).into(), out);
    }

    pub(super) fn row(&mut self, object: &Object, revision: Revision, out: &mut Vec<u8>) -> Result<(), Status> {
        let Some(Options { carries_whole, clock }) = &self.table else { return Ok(()) };
        let row = self.served.rules.row(&self.served.decode(object)?, clock.now());
        out.extend_from_slice(br#"{"cells":"#);
        json::write(&row.cells.into(), out);
        if let Some(reason) = row.completion {
            let condition =
                map! { "type": "Completed", "status": "True", "reason": reason, "message": "It has run to its end." };
            out.extend_from_slice(br#","conditions":"#);
            json::write(&Value::from_iter([condition]), out);
        }
        out.extend_from_slice(br#","object":"#);
        match *carries_whole {
            Some(is_whole) => self.json(object, revision, is_whole, true, out)?,
            None => out.extend_from_slice(b"null"),
        }
        out.push(b'}');
        Ok(())
    }
}
