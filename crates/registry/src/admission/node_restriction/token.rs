//! A node gets a token only for one of its pods, and only for an audience that the pod has a use for.

use coracle_api::authentication::v1::TokenRequest;
use coracle_api::core::v1::{Pod, shape};
use coracle_api::storage::v1::shape::CSIDriver;
use coracle_object::{Status, Text};
use coracle_policy::rbac::Resource;
use coracle_policy::{migration, references};

use super::Write;
use crate::authorize::May;

impl Write<'_> {
    pub(super) fn check_token_request(&self, asked: TokenRequest<'_>, may: May<'_>) -> Result<(), Status> {
        let (request, bound) = (self.attempt.request, asked.spec().bound_object_ref().or_blank());
        let names_pod = bound.api_version() == "v1" && bound.kind() == "Pod" && !bound.name().is_empty();
        self.require(names_pod && !bound.uid().is_empty(), "must bind a token to a pod, by its name and uid")?;
        let pod = self.find_pod(&bound.name())?;
        self.require(bound.uid() == pod.uid(), "gave another uid than the pod's, which may have been made anew")?;
        self.check_own_pod(pod.node())?;

        self.require(asked.spec().audiences().len() <= 1, "may ask for at most one audience")?;
        let audience = asked.spec().audiences().texts().next().unwrap_or_default();
        let (namespace, name) = (request.namespace, request.name);
        let target = Resource { version: "v1", resource: audience, namespace, name, ..Resource::default() };
        if self.uses_audience(pod.decode().view(), audience) || may("request-serviceaccounts-token-audience", target) {
            return Ok(());
        }
        Err(self.refuse(format_args!("is not authorized to request tokens for audience {audience:?}")))
    }

    /// The empty audience is the API's own.
    fn uses_audience(&self, pod: Pod<'_>, audience: &str) -> bool {
        let sources = pod.spec().volumes().iter().flat_map(|volume| volume.projected().or_blank().sources().iter());
        let drivers = self.attempt.registry.objects::<CSIDriver>();
        sources.filter_map(|source| *source.service_account_token()).any(|token| token.audience() == audience)
            || self.drivers_of(pod).filter_map(|name| drivers.get("", &name)).any(|driver| {
                driver.view().spec().token_requests().iter().any(|request| request.audience() == audience)
            })
    }

    fn drivers_of(&self, pod: Pod<'_>) -> impl Iterator<Item = Text> {
        let inline = pod.spec().volumes().iter().filter_map(|volume| migration::driver_of(volume.cast()));
        let claimed = references::volume_claims(pod).filter_map(move |name| {
            let claim = self.find::<shape::PersistentVolumeClaim>(&pod.metadata().namespace(), &name).ok()?.decode();
            let volume = self.find::<shape::PersistentVolume>("", &claim.view().spec().volume_name()).ok()?.decode();
            migration::driver_of(volume.view().spec()).map(Text::new)
        });
        inline.map(Text::new).chain(claimed)
    }
}
