use coracle_api::core::v1::{Binding, shape};

use crate::{Problems, Resource, Strategy};

/// The older URL of `pods/binding`. The registry judges what is sent to either.
pub(super) struct Bindings;

impl Strategy for Bindings {
    type Shape = shape::Binding;

    const RESOURCE: Resource = Resource::namespaced("bindings").answered();

    fn validate(&self, _: Binding<'_>, _: &mut Problems) {}
}
