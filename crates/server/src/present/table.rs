//! Objects as rows, for `kubectl get`.

use coracle_clock::Clock;
use coracle_object::{Status, Value, json, map};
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
