//! A pod that does not say otherwise stays five minutes on a node that has failed.

use std::sync::LazyLock;

use async_trait::async_trait;
use coracle_api::core::v1::{PodDraft, Toleration, TolerationDraft, shape};
use coracle_object::{Map, Status};
use coracle_policy::placement::Taint;

use super::{Attempt, Plugin};

/// All pods share these values.
static DEFAULTS: LazyLock<[TolerationDraft; 2]> = LazyLock::new(|| {
    [Taint::NOT_READY, Taint::UNREACHABLE].map(|taint| {
        TolerationDraft::build(|toleration| {
            toleration.key().set(taint);
            toleration.operator().set("Exists");
            toleration.effect().set("NoExecute");
            toleration.toleration_seconds().set(300);
        })
    })
});

pub(super) struct DefaultTolerationSeconds;

#[async_trait]
impl Plugin for DefaultTolerationSeconds {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.writes::<shape::Pod>()
    }

    async fn mutate(&self, _: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        let Some(pod) = object.map(PodDraft::over) else { return Ok(()) };
        for default in &*DEFAULTS {
            let taint = *default.view().key();
            let covers =
                |own: Toleration<'_>| ["", taint].contains(&own.key()) && matches!(*own.effect(), "" | "NoExecute");
            if !pod.view().spec().tolerations().iter().any(covers) {
                pod.spec().tolerations().push(default.clone());
            }
        }
        Ok(())
    }
}
