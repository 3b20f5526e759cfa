//! `explain`, from the cluster's OpenAPI v3 documents.

use coracle_object::{Map, Value};

use crate::answer::{Answer, Doc, record};
use crate::error::{Code, Result, usage};
use crate::link::{Kind, Link};
use crate::loose::Loose;

const MAX_DEPTH: usize = 8;
const MAX_FIELDS: usize = 5000;

#[derive(clap::Args)]
pub(crate) struct Explain {
    /// A type, and any fields after it: deployment.spec.strategy
    #[arg(value_name = "TYPE.FIELD")]
    path: String,
    /// The group and version [default: the preferred one]
    #[arg(long, value_name = "GROUP/VERSION")]
    api_version: Option<String>,
    /// Name the fields at every depth, with no prose
    #[arg(long)]
    recursive: bool,
}

struct Schemas<'a>(&'a Map);

impl Explain {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let (kind, fields) = self.kind(link).await?;
        let unavailable = || Code::SchemaUnavailable.says(format_args!("the cluster has no schema of {}", kind.kind));
        let document = link.unredacted_if_any(&format!("/openapi/v3{}", kind.root())).await?.ok_or_else(unavailable)?;
        let schemas = Schemas(document.entries("components.schemas"));
        let is_root = |schema: &&Value| {
            let mut served_as = schema.items("x-kubernetes-group-version-kind").iter();
            served_as
                .any(|it| [it.text("group"), it.text("version"), it.kind()] == [&kind.group, &kind.version, &kind.kind])
        };
        let mut schema = schemas.0.values().iter().find(is_root).ok_or_else(unavailable)?;
        for (depth, field) in fields.iter().enumerate() {
            schema = schemas.inner(schema).entries("properties").get(field).ok_or_else(|| {
                let parent = [&[kind.plural.as_str()], &fields[..depth]].concat().join(".");
                usage(format_args!("{parent} has no field {field:?}"))
                    .fixed_by(format!("explain {}", crate::call::safe(&parent)))
            })?;
        }
        let mut rows = Vec::new();
        self.list(&schemas, schema, &mut Vec::new(), link.call.flags.full, &mut rows);
        Ok(Answer::of(record! {
            "kind": &kind.kind,
            "apiVersion": kind.api_version(),
            "field": fields.join("."),
            "type": Schemas::type_of(schema, 0),
            "about": schemas.prose(schema),
            "values": schemas.inner(schema).find("enum"),
            "fields": Doc::table(rows),
        }))
    }

    /// A group's name has dots too, so the longest start that names a kind is taken for it.
    async fn kind<'a>(&'a self, link: &Link<'_>) -> Result<(Kind, Vec<&'a str>)> {
        let words = Vec::from_iter(self.path.split('.'));
        let mut kind = link.kind(words[0]).await?;
        let mut fields = &words[1..];
        for other in link.kinds(false).await?.into_iter().filter(|other| !other.group.is_empty()) {
            let parts = Vec::from_iter(other.group.split('.'));
            if words[1..].starts_with(&parts) && parts.len() > words.len() - 1 - fields.len() {
                (kind, fields) = (link.kind(&words[..=parts.len()].join(".")).await?, &words[1 + parts.len()..]);
            }
        }
        if let Some(version) = &self.api_version {
            let unserved = || usage(format_args!("{version} has no {}", kind.kind)).fixed_by("api-versions");
            kind = link.kind_of(version, &kind.kind).await?.ok_or_else(unserved)?;
        }
        Ok((kind, fields.to_vec()))
    }

    fn list<'a>(
        &self,
        schemas: &Schemas<'a>,
        schema: &'a Value,
        path: &mut Vec<&'a str>,
        is_full: bool,
        rows: &mut Vec<Doc>,
    ) {
        let record = schemas.inner(schema);
        for (name, field) in record.entries("properties").iter() {
            let prose = schemas.prose(field);
            let prose = if is_full {
                prose
            } else {
                prose.split_inclusive(". ").next().and_then(|it| it.lines().next()).unwrap_or("")
            };
            let required = if record.texts("required").any(|it| it == name) { " required" } else { "" };
            path.push(name);
            let about = Some(prose.trim()).filter(|_| !self.recursive);
            rows.push(
                record! { "name": path.join("."), "type": Schemas::type_of(field, 0) + required, "about": about },
            );
            if self.recursive && path.len() < MAX_DEPTH && rows.len() < MAX_FIELDS {
                self.list(schemas, field, path, is_full, rows);
            }
            path.pop();
        }
    }
}

impl<'a> Schemas<'a> {
    fn reference(schema: &Value) -> Option<&str> {
        let holder = schema.items("allOf").first().unwrap_or(schema);
        holder.get("$ref")?.as_str()?.rsplit('/').next()
    }

    /// What it refers to, or holds many of.
    fn inner(&self, schema: &'a Value) -> &'a Value {
        let step = |schema: &&'a Value| {
            let many = schema.get("items").or(schema.get("additionalProperties")).filter(|it| it.as_map().is_some());
            Self::reference(schema).and_then(|name| self.0.get(name)).or(many)
        };
        std::iter::successors(Some(schema), step).take(MAX_DEPTH).last().unwrap_or(schema)
    }

    fn prose(&self, schema: &'a Value) -> &'a str {
        Some(schema.text("description")).filter(|it| !it.is_empty()).unwrap_or(self.inner(schema).text("description"))
    }

    fn type_of(schema: &Value, depth: usize) -> String {
        let values = schema.get("additionalProperties").filter(|it| it.as_map().is_some());
        match (Self::reference(schema), schema.get("items"), values) {
            (Some(name), ..) => name.rsplit('.').next().unwrap_or(name).to_owned(),
            (_, Some(items), _) if depth < MAX_DEPTH => format!("list of {}", Self::type_of(items, depth + 1)),
            (.., Some(values)) if depth < MAX_DEPTH => format!("map of {}", Self::type_of(values, depth + 1)),
            _ => schema.text("type").to_owned(),
        }
    }
}
