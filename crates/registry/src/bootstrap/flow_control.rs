//! The FlowSchemas and priority levels that a cluster starts with follow the release, until someone opts out.

use coracle_api::{AnyObject, AnyObjectDraft};
use coracle_object::Map;

use super::Repair;

const FOLLOWS_RELEASE: &str = "apf.kubernetes.io/autoupdate-spec";

pub(super) fn repair(old: &Map, wanted: &Map) -> Option<Repair> {
    let follows = AnyObject::of(old).metadata().annotations().text(FOLLOWS_RELEASE) == Some("true");
    let spec = wanted.get("spec").filter(|spec| follows && old.get("spec") != Some(spec))?;
    let mut object = old.clone();
    object.insert("spec", spec.clone());
    let generation = AnyObject::of(old).metadata().generation().saturating_add(1);
    AnyObjectDraft::over(&mut object).metadata().generation().set(generation);
    Some(Repair::Update(object))
}
