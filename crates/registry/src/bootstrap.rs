//! The objects that every cluster starts with.

use coracle_api::core::v1::{NamespaceDraft, shape};
use coracle_api::scheduling::v1::shape::PriorityClass;
use coracle_object::Status;
use coracle_policy::User;
use futures_util::future::try_join_all;

use crate::{Registry, Request};

const NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

impl Registry {
    /// Makes whichever of them are missing.
    pub async fn bootstrap(&self) -> Result<(), Status> {
        let user = User::authenticated("system:apiserver", [User::MASTERS]);
        let request = Request::new(self.catalog.of::<shape::Namespace>(), "", "", &user, "kube-apiserver");
        let missing =
            NAMESPACES.into_iter().filter(|name| self.store.get(request.served.collection, "", name).is_none());
        let namespaces = missing.map(|name| NamespaceDraft::build(|namespace| namespace.metadata().name().set(name)));
        try_join_all(namespaces.map(|namespace| self.create(&request, namespace.into_map()))).await?;

        let request = Request::new(self.catalog.of::<PriorityClass>(), "", "", &user, "kube-apiserver");
        let missing = coracle_kinds::system_priority_classes().into_iter();
        let missing =
            missing.filter(|class| self.objects::<PriorityClass>().get("", &class.view().metadata().name()).is_none());
        try_join_all(missing.map(|class| self.create(&request, class.into_map()))).await?;
        Ok(())
    }
}
