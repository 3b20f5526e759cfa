//! What can be done at a URL, in terms that both versions of OpenAPI share.

use coracle_kinds::Type;

use super::definitions::Definition;
use super::parameters::Parameter;

pub(super) type MediaTypes = &'static [&'static str];

pub(super) const ANY_MEDIA: MediaTypes = &["*/*"];
pub(super) const JSON: MediaTypes = &["application/json"];
pub(super) const OBJECT_MEDIA: MediaTypes = READ_MEDIA.split_at(3).0;
pub(super) const READ_MEDIA: MediaTypes = &[
    "application/json",
    "application/yaml",
    "application/vnd.kubernetes.protobuf",
    "application/json;stream=watch",
    "application/vnd.kubernetes.protobuf;stream=watch",
];

pub(super) struct Path {
    pub(super) url: String,
    /// Those that every operation takes.
    pub(super) parameters: Vec<Parameter>,
    pub(super) operations: Vec<Operation>,
}

pub(super) struct Operation {
    pub(super) method: &'static str,
    pub(super) tag: String,
    pub(super) id: String,
    pub(super) description: String,
    /// Kubernetes' own name for what is done, and the kind that it is done to.
    pub(super) action: Option<(&'static str, Type)>,
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Option<Body>,
    pub(super) consumes: MediaTypes,
    pub(super) produces: MediaTypes,
    /// The status codes of a success.
    pub(super) codes: &'static [u16],
    /// `None` for plain text.
    pub(super) reply: Option<Definition>,
}

pub(super) struct Body {
    pub(super) definition: Definition,
    pub(super) is_required: bool,
}

impl Path {
    /// Any parameter that all `operations` have moves from them to the path.
    pub(super) fn new(url: String, mut parameters: Vec<Parameter>, mut operations: Vec<Operation>) -> Self {
        let is_shared = |parameter: &&Parameter| operations.iter().all(|one| one.parameters.contains(parameter));
        parameters.extend(operations.iter().take(1).flat_map(|first| &first.parameters).filter(is_shared));
        parameters.sort_by_key(|parameter| parameter.name);
        for operation in &mut operations {
            operation.parameters.retain(|parameter| !parameters.contains(parameter));
            operation.parameters.sort_by_key(|parameter| parameter.name);
        }
        Self { url, parameters, operations }
    }
}

impl Operation {
    pub(super) fn get(tag: String, id: String, description: String, reply: Option<Definition>) -> Self {
        Self {
            method: "get",
            tag,
            id,
            description,
            action: None,
            parameters: Vec::new(),
            body: None,
            consumes: ANY_MEDIA,
            produces: OBJECT_MEDIA,
            codes: &[200],
            reply,
        }
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = Definition> {
        self.body.iter().map(|body| &body.definition).chain(&self.reply).cloned()
    }
}
