use coracle_object::selector::{FieldSelector, FieldTerm, LabelSelector};
use coracle_object::{Status, Text};
use coracle_store::{Object, Topic};

use crate::Served;

/// Which objects of a kind a list or watch is of. It reads only headers.
#[derive(Clone, Default)]
pub struct Filter {
    /// The URL's namespace, or the one that the field selector pins.
    pub(super) namespace: Option<Text>,
    pub(super) name: Option<Text>,
    pub(super) node: Option<Text>,
    labels: LabelSelector,
    fields: Vec<(Field, FieldTerm)>,
}

#[derive(Clone, Copy)]
enum Field {
    Name,
    Namespace,
    Selectable(usize),
}

impl Filter {
    /// An empty `namespace` stands for all.
    pub fn new(served: &Served, namespace: &str, labels: LabelSelector, fields: FieldSelector) -> Result<Self, Status> {
        let pinned = |field| fields.pinned(field).filter(|value| !value.is_empty()).cloned();
        let namespace = if namespace.is_empty() { pinned("metadata.namespace") } else { Some(namespace.into()) };
        let (name, node) = (pinned("metadata.name"), pinned("spec.nodeName").filter(|_| !served.is_custom()));
        // Upstream lets a cluster-wide kind be selected by namespace only if it has no fields of its own.
        let knows_namespace = served.resource.namespaced || served.selectable.is_empty() && !served.is_custom();
        let fields = fields.terms.into_iter().map(|term| {
            let field = match (term.field.as_str(), served.selectable_index(&term.field)) {
                ("metadata.name", _) => Field::Name,
                ("metadata.namespace", _) if knows_namespace => Field::Namespace,
                (_, Some(index)) => Field::Selectable(index),
                (other, None) => return Err(Status::bad_request(format_args!("field label not supported: {other}"))),
            };
            Ok((field, term))
        });
        Ok(Self { namespace, name, node, labels, fields: fields.collect::<Result<_, _>>()? })
    }

    pub(super) fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    /// Whether it names a field that is not the same in every version.
    pub(super) fn reads_content(&self) -> bool {
        self.fields.iter().any(|(field, _)| matches!(field, Field::Selectable(_)))
    }

    /// The narrowest part of the collection that holds all that can match.
    pub(super) fn topic(&self) -> Topic {
        let topics = [
            self.name.clone().map(Topic::Name),
            self.node.clone().map(Topic::Node),
            self.namespace.clone().map(Topic::Namespace),
        ];
        topics.into_iter().flatten().next().unwrap_or(Topic::All)
    }

    pub(super) fn matches(&self, served: &Served, object: &Object) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace == object.namespace())
            && self.labels.matches(|key| object.label(key))
            && self.fields.iter().all(|(field, term)| match *field {
                Field::Name => term.matches(object.name()),
                Field::Namespace => term.matches(object.namespace()),
                Field::Selectable(index) => match object.field(served.fields_stamp, index) {
                    Some(value) => term.matches(value),
                    // It was stored when this kind had other selectable fields.
                    None => {
                        served.decode(object).is_ok_and(|object| term.matches(&served.rules.select(&object)[index]))
                    }
                },
            })
    }
}
