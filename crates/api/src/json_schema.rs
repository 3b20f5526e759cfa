//! The fields of a JSON schema that hold either a schema or something else.

use coracle_object::Value;

use crate::apiextensions::v1::JSONSchemaProps;
use crate::{At, Read};

fn as_schema<'a>(field: At<'a, Option<&'a Value>>) -> Option<JSONSchemaProps<'a>> {
    field.filter(|value| value.as_map().is_some()).map(|value| Read::read(Some(value), field.place()))
}

impl<'a> JSONSchemaProps<'a> {
    /// `items`, unless that is a list of schemas.
    pub fn item_schema(self) -> Option<Self> {
        as_schema(self.items())
    }

    /// `additionalProperties`, unless that is a flag.
    pub fn value_schema(self) -> Option<Self> {
        as_schema(self.additional_properties())
    }

    /// The schemas of what a value of this one holds.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        self.properties().iter().map(|(_, property)| property).chain(self.item_schema()).chain(self.value_schema())
    }

    /// The schemas under `allOf`, `anyOf`, `oneOf` and `not`, which are about the same value as this one.
    pub fn branches(self) -> impl Iterator<Item = Self> {
        self.all_of().iter().chain(self.any_of().iter()).chain(self.one_of().iter()).chain(*self.not_())
    }

    pub fn keeps_unknown_fields(self) -> bool {
        self.x_kubernetes_preserve_unknown_fields() == Some(true)
    }

    /// Whether `anyOf` says just what `x-kubernetes-int-or-string` does.
    pub fn spells_int_or_string(self) -> bool {
        let types = self.any_of().iter().map(|branch| (branch.as_map().len(), *branch.type_()));
        types.eq([(1, "integer"), (1, "string")])
    }
}
