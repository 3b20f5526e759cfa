//! Schemas of the types whose JSON does not follow from their fields, so that the table cannot describe them.

use coracle_object::schema::{Either, Identity, Link, ListSchema, Schema};

use crate::apiextensions::v1::record::JSONSchemaProps;

pub(crate) const RAW_EXTENSION: &str = "io.k8s.apimachinery.pkg.runtime.RawExtension";
pub(crate) const FIELDS_V1: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.FieldsV1";
pub(crate) const JSON: &str = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSON";

const fn boxed_list(items: Schema) -> ListSchema {
    ListSchema { items, identity: Identity::Atomic, boxed: true }
}

pub(crate) static TEXTS: ListSchema = boxed_list(Schema::Text);
static SCHEMAS: ListSchema = boxed_list(Schema::Record(Link::Static(&JSONSchemaProps)));

pub(crate) static SCHEMA_OR_BOOL: Either = Either {
    name: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaPropsOrBool",
    record: (2, Schema::Record(Link::Static(&JSONSchemaProps))),
    other: (1, Schema::Bool),
};

pub(crate) static SCHEMA_OR_LIST: Either = Either {
    name: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaPropsOrArray",
    record: (1, Schema::Record(Link::Static(&JSONSchemaProps))),
    other: (2, Schema::List(Link::Static(&SCHEMAS))),
};

pub(crate) static SCHEMA_OR_TEXTS: Either = Either {
    name: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaPropsOrStringArray",
    record: (1, Schema::Record(Link::Static(&JSONSchemaProps))),
    other: (2, Schema::List(Link::Static(&TEXTS))),
};
