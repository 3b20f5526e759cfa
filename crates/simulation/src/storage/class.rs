//! The default StorageClass of a simulated cluster.

use coracle_api::storage::v1::{StorageClassDraft, shape::StorageClass};
use coracle_control::Action;
use coracle_kinds::is_default_storage_class;
use coracle_object::Status;
use coracle_registry::Registry;

use super::DRIVER;

/// What kind, minikube and GKE call theirs, and so what many charts ask for.
const NAME: &str = "standard";
/// Marks the class that is made here, which is the only one that is removed here.
const PROVIDED: &str = "coracle.sim/provided";

/// Makes the class unless the cluster has a default of its own, or removes it if it is no longer wanted.
pub async fn provide_storage_class(registry: &Registry, is_wanted: bool) -> Result<(), Status> {
    let classes = registry.objects::<StorageClass>();
    let has_default = || classes.all().iter().any(|class| is_default_storage_class(class.view()));
    let action = match classes.get("", NAME) {
        None if is_wanted && !has_default() => Action::create(class()),
        Some(class) if !is_wanted && class.view().metadata().annotations().contains_key(PROVIDED) => {
            Action::delete::<StorageClass>(&class)
        }
        _ => return Ok(()),
    };
    action.perform(registry, &crate::identity().user, DRIVER).await.map(drop)
}

fn class() -> StorageClassDraft {
    StorageClassDraft::build(|class| {
        class.metadata().name().set(NAME);
        class
            .metadata()
            .annotations()
            .extend([(PROVIDED, "true"), ("storageclass.kubernetes.io/is-default-class", "true")]);
        class.provisioner().set(DRIVER);
        class.allow_volume_expansion().set(true);
    })
}
