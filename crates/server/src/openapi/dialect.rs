//! How each version of OpenAPI spells a path and its operations.

use coracle_object::{Map, ToText, Value, map};
use http::StatusCode;

use super::definitions::group_version_kind;
use super::operation::{Body, MediaTypes, Operation, Path};
use super::parameters::Parameter;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    V2,
    V3,
}

impl Dialect {
    pub(super) fn definitions_home(self) -> &'static str {
        match self {
            Self::V2 => "#/definitions/",
            Self::V3 => "#/components/schemas/",
        }
    }

    pub(super) fn path(self, path: &Path) -> Map {
        let operations = path.operations.iter().map(|operation| (operation.method, self.operation(operation)));
        let mut spelled = operations.collect();
        self.add_parameters(&mut spelled, None, &path.parameters);
        spelled
    }

    fn operation(self, operation: &Operation) -> Map {
        let mut spelled = map! {
            "tags": Value::from_iter([operation.tag.as_str()]),
            "operationId": operation.id.as_str(),
            "description": operation.description.as_str(),
            "responses": self.responses(operation),
        };
        if let Some((action, type_)) = &operation.action {
            spelled.insert("x-kubernetes-action", *action);
            spelled.insert("x-kubernetes-group-version-kind", group_version_kind(type_.meta()));
        }
        let body = operation.body.as_ref().map(|body| self.body(body, operation.consumes));
        match self {
            Self::V2 => {
                spelled.insert("consumes", Value::from_iter(operation.consumes.iter().copied()));
                spelled.insert("produces", Value::from_iter(operation.produces.iter().copied()));
                spelled.insert("schemes", Value::from_iter(["https"]));
                self.add_parameters(&mut spelled, body, &operation.parameters);
            }
            Self::V3 => {
                if let Some(body) = body {
                    spelled.insert("requestBody", body);
                }
                self.add_parameters(&mut spelled, None, &operation.parameters);
            }
        }
        spelled
    }

    fn add_parameters(self, spelled: &mut Map, body: Option<Map>, parameters: &[Parameter]) {
        if body.is_some() || !parameters.is_empty() {
            let all = body.into_iter().chain(parameters.iter().map(|parameter| self.parameter(*parameter)));
            spelled.insert("parameters", Value::from_iter(all));
        }
    }

    fn parameter(self, parameter: Parameter) -> Map {
        // Upstream says `uniqueItems` of every parameter, though none is a list.
        let schema = map! { "type": parameter.type_, "uniqueItems": true };
        let mut spelled = if self == Self::V2 {
            schema
        } else {
            map! { "schema": schema }
        };
        spelled.insert("name", parameter.name);
        spelled.insert("in", if parameter.is_in_path { "path" } else { "query" });
        if parameter.is_in_path {
            spelled.insert("required", true);
        }
        if let Some(description) = parameter.description() {
            spelled.insert("description", description);
        }
        spelled
    }

    fn body(self, body: &Body, media_types: MediaTypes) -> Map {
        let mut spelled = self.content(body.definition.reference(self), media_types);
        if self == Self::V2 {
            spelled.insert("name", "body");
            spelled.insert("in", "body");
        }
        if body.is_required {
            spelled.insert("required", true);
        }
        spelled
    }

    fn responses(self, operation: &Operation) -> Map {
        let schema = operation.reply.as_ref().map_or_else(|| map! { "type": "string" }, |reply| reply.reference(self));
        let success = self.content(schema, operation.produces);
        let responses = operation.codes.iter().map(|code| (*code, success.clone())).chain([(401, Map::new())]);
        let described = responses.map(|(code, mut response)| {
            response.insert("description", StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()));
            (code.to_smolstr(), response)
        });
        described.collect()
    }

    fn content(self, schema: Map, media_types: MediaTypes) -> Map {
        let typed = map! { "schema": schema };
        match self {
            Self::V2 => typed,
            Self::V3 => map! { "content": media_types.iter().map(|media| (*media, typed.clone())).collect::<Map>() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::openapi::definitions::Definition;
    use crate::openapi::operation::JSON;
    use crate::testing::parsed;

    fn spelled(dialect: Dialect) -> Value {
        let operation = Operation {
            method: "patch",
            body: Some(Body { definition: Definition::Anything("a.B"), is_required: true }),
            produces: JSON,
            ..Operation::get("tag".into(), "id".into(), "Does.".into(), None)
        };
        dialect.path(&Path::new("/{x}".into(), vec![Parameter::in_path("x")], vec![operation])).into()
    }

    #[test]
    fn v2_has_the_body_among_the_parameters() {
        let want = r##"{
            "parameters":[{"name":"x","in":"path","required":true,"type":"string","uniqueItems":true}],
            "patch":{"tags":["tag"],"operationId":"id","description":"Does.",
                "consumes":["*/*"],"produces":["application/json"],"schemes":["https"],
                "parameters":[{"name":"body","in":"body","required":true,"schema":{"$ref":"#/definitions/a.B"}}],
                "responses":{"200":{"description":"OK","schema":{"type":"string"}},
                    "401":{"description":"Unauthorized"}}}}"##;
        assert_eq!(spelled(Dialect::V2), parsed(want));
    }

    #[test]
    fn v3_has_a_schema_for_each_media_type() {
        let want = r##"{
            "parameters":[{"name":"x","in":"path","required":true,"schema":{"type":"string","uniqueItems":true}}],
            "patch":{"tags":["tag"],"operationId":"id","description":"Does.",
                "requestBody":{"required":true,"content":{"*/*":{"schema":{"$ref":"#/components/schemas/a.B"}}}},
                "responses":{"200":{"description":"OK","content":{"application/json":{"schema":{"type":"string"}}}},
                    "401":{"description":"Unauthorized"}}}}"##;
        assert_eq!(spelled(Dialect::V3), parsed(want));
    }
}
