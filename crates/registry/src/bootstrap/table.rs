//! Reads `initial.txt`, whose first lines say how it is laid out.

use std::error::Error;

use coracle_api::AnyObjectDraft;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Oddities, json, map};

use crate::{Catalog, Served};

const TABLE: &str = include_str!("initial.txt");

/// It fails only if the table was edited by hand, or has a kind that is not served.
pub(super) fn objects(catalog: &Catalog) -> Result<Vec<(&Served, Map)>, Box<dyn Error>> {
    let (mut objects, mut section) = (Vec::<(&Served, Map)>::new(), None);
    for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let malformed = || format!("the table of initial objects cannot be read at {line:?}");
        if let Some(field) = line.strip_prefix("  ") {
            let ((name, value), (_, object)) = field.split_once(' ').zip(objects.last_mut()).ok_or_else(malformed)?;
            let value = json::parse(value.as_bytes())?;
            match name.strip_suffix('+') {
                Some(list) => object.slot(list).make_list().push(value),
                None => object.insert(name, value),
            }
        } else if let Some(path) = line.strip_prefix(' ') {
            let (served, mut object) = section.clone().ok_or_else(malformed)?;
            let (namespace, name) = path.split_once('/').unwrap_or(("", path));
            AnyObjectDraft::over(&mut object).metadata().namespace().set(namespace);
            AnyObjectDraft::over(&mut object).metadata().name().set(name);
            objects.push((served, object));
        } else {
            let [api_version, kind, metadata] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                return Err(malformed().into());
            };
            let served = catalog.by_type(TypeMeta { api_version, kind }).ok_or_else(malformed)?;
            section = Some((&**served, map! { "metadata": json::parse(metadata.as_bytes())? }));
        }
    }
    for (served, object) in &mut objects {
        *object = served.type_.conform(&std::mem::take(object).into(), &mut Oddities::default())?;
    }
    Ok(objects)
}
