//! TaintNodesByCondition: a new node takes no pods until the node lifecycle controller has seen it ready.

use async_trait::async_trait;
use coracle_api::core::v1::{self, NodeDraft, shape};
use coracle_object::{Map, Status};
use coracle_policy::placement::Taint;

use super::{Attempt, Plugin};

pub(super) struct TaintNewNodes;

#[async_trait]
impl Plugin for TaintNewNodes {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.creates::<shape::Node>()
    }

    async fn mutate(&self, _: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        let is_it = |taint: v1::Taint<'_>| taint.key() == Taint::NOT_READY && taint.effect() == "NoSchedule";
        if let Some(node) = object.map(NodeDraft::over).filter(|node| !node.view().spec().taints().iter().any(is_it)) {
            let taint = node.spec().taints().append();
            taint.key().set(Taint::NOT_READY);
            taint.effect().set("NoSchedule");
        }
        Ok(())
    }
}
