//! Writes each record's schema as a static.

use anyhow::{Result, bail, ensure};

use crate::table::{Container, Field, Package, Record};

pub(crate) fn of(package: &Package<'_>) -> Result<String> {
    let statics = package.records.iter().map(|record| definition(package, record)).collect::<Result<String>>()?;
    Ok(format!("#[allow(non_upper_case_globals)]\npub(crate) mod record {{\nuse crate::generated::*;\n{statics}}}\n"))
}

pub(crate) fn index(packages: &[Package<'_>]) -> String {
    let entries = packages.iter().flat_map(|package| {
        let module = package.module.replace('.', "::");
        package.records.iter().map(move |record| format!("&{module}::record::{},\n", record.name))
    });
    format!(
        "/// Every built-in record.\npub static RECORDS: &[&coracle_object::schema::Record] = &[\n{}];\n",
        entries.collect::<String>()
    )
}

fn definition(package: &Package<'_>, record: &Record<'_>) -> Result<String> {
    let by_name = record.fields_by_name();
    ensure!(by_name.len() <= 64, "{} has more fields than a map has bits for", record.name);
    let on_wire: Vec<_> = record.fields.iter().filter(|field| !field.numbers.is_empty()).collect();
    Ok(format!(
        "pub(crate) static {name}: Record = Record {{ name: \"{}.{name}\", others: None, atomic: {}, extensions: {:?}, layout: {}, \
         hints: &[{}], fields: Link::Static(&[\n{}]) }};\n",
        package.openapi_prefix,
        record.facts.get("mapType") == Some("atomic"),
        record.facts.get("extensions"),
        layout(&on_wire, 0, &by_name),
        by_name.iter().map(|one| format!("hint({:?}), ", one.name)).collect::<String>(),
        by_name.iter().map(|one| field(one)).collect::<Result<String>>()?,
        name = record.name,
    ))
}

/// The message that `fields` make up, `depth` inline structs down.
fn layout(fields: &[&Field<'_>], depth: usize, by_name: &[&Field<'_>]) -> String {
    let (mut members, mut by_number) = (String::new(), Vec::new());
    let [mut printed, mut omitted, mut written] = [0_u64; 3];
    for (place, run) in (0..).zip(fields.chunk_by(|a, b| a.numbers[depth] == b.numbers[depth])) {
        let (first, number) = (run[0], run[0].numbers[depth]);
        let is_inline = first.numbers.len() > depth + 1;
        let index = by_name.partition_point(|field| field.name < first.name);
        let content = if is_inline {
            format!("Content::Inline(&{})", layout(run, depth + 1, by_name))
        } else if first.name == "volumeClaimTemplates" {
            // Upstream's conversion puts their type back on every read.
            format!("Content::Objects({index}, &<crate::core::v1::shape::PersistentVolumeClaim as Shape>::TYPE)")
        } else {
            format!("Content::Field({index})")
        };
        members += &format!("Member {{ label: {:?}, content: {content} }}, ", format!(",\"{}\":", first.name));
        by_number.resize(by_number.len().max(number + 1), u8::MAX);
        by_number[number] = place;
        printed |= u64::from(is_inline || absence(first).ends_with("Printed")) << place;
        let is_single = !is_inline && first.container == Container::None;
        omitted |= u64::from(is_single && absence(first) == "ZeroOmitted") << place;
        written |= u64::from(is_inline || is_single && !first.is_pointer) << place;
    }
    format!(
        "Layout {{ members: &[{members}], by_number: &{by_number:?}, \
         printed_when_absent: {printed}, omitted_when_blank: {omitted}, written_when_absent: {written} }}"
    )
}

fn absence(field: &Field<'_>) -> &'static str {
    // Go's omitempty has no effect on a struct.
    let is_struct =
        field.container == Container::None && field.item.contains(char::is_uppercase) && field.item != "Texts";
    match (field.is_pointer, field.facts.has("omitempty")) {
        (true, true) => "UnsetOmitted",
        (true, false) => "UnsetPrinted",
        (false, omitempty) if omitempty && !is_struct || field.facts.has("omitzero") => "ZeroOmitted",
        (false, _) => "ZeroPrinted",
    }
}

fn field(field: &Field<'_>) -> Result<String> {
    let (facts, patch) = (&field.facts, field.facts.list("patch"));
    let atomic = facts.get("mapType").map(|stated| stated == "atomic");
    let item = item(field)?;
    let schema = match field.container {
        Container::None => item,
        Container::List => format!(
            "Schema::List(Link::Static(&ListSchema {{ items: {item}, identity: {}, boxed: false }}))",
            identity(field),
        ),
        Container::Map => {
            format!("Schema::Map(Link::Static(&MapSchema {{ values: {item}, atomic: {} }}))", atomic == Some(true))
        }
    };
    Ok(format!(
        "Field {{ name: Text::new_static({:?}), schema: {schema}, absence: Absence::{}, atomic: {atomic:?}, \
         patch: PatchStrategy {{ merge: {}, merge_key: {:?}, retain_keys: {}, replace: {} }}, \
         default: {}, required: {}, choices: &{:?}, list_type_stated: {}, bare_reference: {} }},\n",
        field.name,
        absence(field),
        patch.contains(&"merge"),
        facts.get("mergeKey"),
        patch.contains(&"retainKeys"),
        patch.contains(&"replace"),
        facts.get("default").map_or("None".to_owned(), |json| format!("Some(Text::new_static({json:?}))")),
        facts.has("required"),
        facts.list("enum").iter().map(|choice| choice.replace(r"\u0020", " ")).collect::<Vec<_>>(),
        facts.get("listType").is_some(),
        facts.has("bareRef"),
    ))
}

fn identity(field: &Field<'_>) -> String {
    let facts = &field.facts;
    let keys = match facts.get("listType") {
        Some("map") => facts.list("listKeys"),
        Some("set") => Vec::new(),
        None if facts.list("patch").contains(&"merge") => facts.list("mergeKey"),
        _ => return "Identity::Atomic".to_owned(),
    };
    let keys: String = keys.iter().map(|key| format!("Text::new_static({key:?}), ")).collect();
    if keys.is_empty() { "Identity::Set".to_owned() } else { format!("Identity::Keys(Link::Static(&[{keys}]))") }
}

fn item(field: &Field<'_>) -> Result<String> {
    if let Some((module, name)) = field.record() {
        return Ok(format!("Schema::Record(Link::Static(&{module}::record::{name}))"));
    }
    let variant = match field.item {
        "bool" => "Bool",
        "int32" => "Int32",
        "int64" => "Int64",
        "double" => "Float",
        "string" => "Text",
        "bytes" => "Bytes",
        "IntOrString" => "IntOrText",
        "Quantity" | "Time" | "MicroTime" => field.item,
        "Texts" => "List(Link::Static(&own_codecs::TEXTS))",
        "RawExtension" => "Json(own_codecs::RAW_EXTENSION)",
        "FieldsV1" => "Json(own_codecs::FIELDS_V1)",
        "JSON" => "Json(own_codecs::JSON)",
        "JSONSchemaPropsOrBool" => "Either(&own_codecs::SCHEMA_OR_BOOL)",
        "JSONSchemaPropsOrArray" => "Either(&own_codecs::SCHEMA_OR_LIST)",
        "JSONSchemaPropsOrStringArray" => "Either(&own_codecs::SCHEMA_OR_TEXTS)",
        other => bail!("no codec is written for the type {other}"),
    };
    Ok(format!("Schema::{variant}"))
}
