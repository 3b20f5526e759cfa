//! The objects that every cluster starts with.

use coracle_api::core::v1::{NamespaceDraft, shape};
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
        Ok(())
    }
}
