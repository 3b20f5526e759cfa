//! Writes, for each record, a method for each field on its view and on its draft.

use heck::ToSnakeCase;

use crate::table::{Container, Field, Package, Record};

pub(crate) fn of(package: &Package<'_>) -> String {
    let shapes: String = package.records.iter().map(|record| format!("pub enum {} {{}}\n", record.name)).collect();
    let views: String = package.records.iter().map(|record| view(package, record)).collect();
    format!("/// Names for this version's records, for use as type parameters.\npub mod shape {{\n{shapes}}}\n{views}")
}

fn view(package: &Package<'_>, record: &Record<'_>) -> String {
    let (mut readers, mut writers) = (String::new(), String::new());
    for (index, field) in record.fields_by_name().into_iter().enumerate() {
        let (method, (read, written)) = (method_name(field.name), types(field));
        readers += &format!("#[inline] pub fn {method}(self) -> {read} {{ self.read({index}, {:?}) }}\n", field.name);
        writers += &if field.record().is_some() && field.container == Container::None && !field.is_pointer {
            format!("#[inline] pub fn {method}(&mut self) -> &mut {written} {{ self.slot({index}).edit() }}\n")
        } else {
            format!("#[inline] pub fn {method}(&mut self) -> Slot<'_, {written}> {{ self.slot({index}) }}\n")
        };
    }
    format!(
        "impl Shape for shape::{name} {{ const RECORD: &'static Record = &record::{name}; \
         const TYPE: TypeMeta<'static> = TypeMeta {{ api_version: {:?}, kind: {name:?} }}; }}\n\
         pub type {name}<'a> = View<'a, shape::{name}>;\npub type {name}Draft = Draft<shape::{name}>;\n\
         impl<'a> View<'a, shape::{name}> {{\n{readers}}}\nimpl Draft<shape::{name}> {{\n{writers}}}\n",
        package.api_version,
        name = record.name,
    )
}

/// `podIPs` is `pod_ips`, and a keyword such as `type` gains an underscore.
fn method_name(json_name: &str) -> String {
    let plurals = ["IPs", "CIDRs", "URLs", "IDs", "WWNs"];
    let name = plurals.iter().fold(json_name.to_owned(), |name, plural| name.replace(plural, &plural.to_uppercase()));
    match name.to_snake_case() {
        name if ["type", "continue", "enum", "ref", "not"].contains(&name.as_str()) => name + "_",
        name => name,
    }
}

/// What a view returns for the field, and what a draft's slot for it holds.
fn types(field: &Field<'_>) -> (String, String) {
    let (plain, written) = match (field.record(), field.item) {
        (Some((module, name)), _) => (format!("{module}::{name}<'a>"), format!("{module}::{name}Draft")),
        (_, "string") => ("&'a str".into(), "Text".into()),
        (_, "bool") => ("bool".into(), "bool".into()),
        (_, "int32") => ("i32".into(), "i32".into()),
        (_, "int64") => ("i64".into(), "i64".into()),
        (_, "double") => ("f64".into(), "f64".into()),
        (_, "bytes") => ("Bytes<'a>".into(), "written::Bytes".into()),
        (_, "Quantity") => ("Quantity".into(), "Quantity".into()),
        (_, "IntOrString") => ("IntOrText<'a>".into(), "written::IntOrText".into()),
        (_, time @ ("Time" | "MicroTime")) => ("Timestamp".into(), format!("written::{time}")),
        (_, "Texts") => ("Items<'a, At<'a, &'a str>>".into(), "Vec<Text>".into()),
        _ => ("&'a Value".into(), "Value".into()),
    };
    let has_place = field.record().is_some() || field.item == "Texts";
    let placed = if has_place { plain.clone() } else { format!("At<'a, {plain}>") };
    match field.container {
        Container::List => (format!("Items<'a, {placed}>"), format!("Vec<{written}>")),
        Container::Map => (format!("Entries<'a, {placed}>"), format!("written::Map<{written}>")),
        Container::None if field.is_pointer || plain == "Timestamp" => (format!("At<'a, Option<{plain}>>"), written),
        Container::None => (placed, written),
    }
}
