//! A custom kind that has a scale.

use coracle_control::testing::World;
use coracle_control::{Action, Type};
use coracle_object::{Status, map};

pub(crate) const WIDGETS: &str = "
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}";

/// Gives its type and its uid.
pub(crate) async fn create_widget(world: &World, name: &str, size: i64) -> Result<(Type, String), Status> {
    let kind = world.registry.catalog().defined_by("widgets.example.com").unwrap().type_.clone();
    let mut object = map! { "metadata": map! { "namespace": "default", "name": name }, "spec": map! { "size": size } };
    kind.label(&mut object);
    let made = world.perform(Action::Create { kind: kind.clone(), object }).await?;
    Ok((kind, made.unwrap().uid().into()))
}
