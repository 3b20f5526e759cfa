//! Bounds the kinds that controllers make in bulk, so that one small object cannot ask for all of the machine's memory.

use async_trait::async_trait;
use coracle_api::batch::v1::shape::Job;
use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use coracle_object::{Map, Status};

use super::{Attempt, Plugin};

/// The most that a cluster holds of each of pods, volume claims and Jobs. Creates that are under way may pass it.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub objects: usize,
    pub bytes: usize,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { objects: 200_000, bytes: 2 << 30 }
    }
}

#[async_trait]
impl Plugin for Capacity {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.creates::<Pod>() || attempt.creates::<PersistentVolumeClaim>() || attempt.creates::<Job>()
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let served = attempt.request.served;
        let held = attempt.registry.store.census(served.collection);
        let limit = if held.objects() >= self.objects {
            self.objects.to_string()
        } else if held.bytes() >= self.bytes {
            format!("{} MiB of", self.bytes >> 20)
        } else {
            return Ok(());
        };
        Err(attempt.forbid(object, format_args!("the cluster is full: it holds at most {limit} {}", served.plural())))
    }
}
