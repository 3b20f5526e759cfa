//! Admin access reaches devices that others are using, so only a namespace that is labelled for it may have it.

use async_trait::async_trait;
use coracle_api::core::v1::shape::Namespace;
use coracle_api::resource::v1::{ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate, shape};
use coracle_api::{Place, Trail};
use coracle_kinds::Problems;
use coracle_object::Map;

use super::Hook;
use crate::{Registry, Request};

const LABEL: &str = "resource.kubernetes.io/admin-access";

pub(super) struct AdminAccess;

#[async_trait]
impl Hook for AdminAccess {
    async fn validate(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &Map,
        old: Option<&Map>,
        problems: &mut Problems,
    ) {
        let trail = Trail::default();
        let claim = ResourceClaim::on_trail(object, &trail);
        // What is already there stays, even if the label has since gone. A spec never changes.
        let newly_wanted = match (request.served.is::<shape::ResourceClaimTemplate>(), old) {
            // Upstream reports a template's request at a claim's path.
            (true, None) => requested(ResourceClaimTemplate::of(object).spec().spec().at(claim.spec().place())),
            (false, None) => requested(claim.spec()),
            (false, Some(old)) if granted(ResourceClaim::of(old)).is_none() => granted(claim),
            (_, Some(_)) => None,
        };
        let Some(place) = newly_wanted else { return };
        let namespace = registry.objects::<Namespace>().get("", request.namespace);
        if namespace.is_none_or(|namespace| namespace.view().metadata().labels().text(LABEL) != Some("true")) {
            problems.forbidden(place, format_args!("admin access needs the label `{LABEL}: true` on the namespace"));
        }
    }
}

fn requested(spec: ResourceClaimSpec<'_>) -> Option<Place<'_>> {
    let request = spec.devices().requests().iter().find(|one| one.exactly().or_blank().admin_access() == Some(true))?;
    // Upstream leaves `exactly` out of the path.
    Some(request.place().child("adminAccess"))
}

fn granted(claim: ResourceClaim<'_>) -> Option<Place<'_>> {
    let results = claim.status().allocation().or_blank().devices().results();
    results.iter().map(|result| result.admin_access()).find(|flag| *flag == Some(true)).map(|flag| flag.place())
}
