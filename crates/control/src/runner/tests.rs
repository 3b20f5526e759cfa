use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coracle_api::core::v1::shape::ConfigMap;
use coracle_object::Text;
use coracle_registry::Objects;
use coracle_store::Change;

use super::*;
use crate::testing::World;

/// Deletes every ConfigMap, but panics in the step that one is named for.
struct Fragile {
    maps: Objects<ConfigMap>,
    panics: Arc<AtomicUsize>,
}

fn panic_if(is_named: bool, panics: &AtomicUsize) {
    panics.fetch_add(usize::from(is_named), Relaxed);
    assert!(!is_named, "as the test asked");
}

impl Controller for Fragile {
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::api_server()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.maps.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.maps.in_namespace("default").iter().map(|map| map.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        if let Some(map) = &change.new {
            panic_if(map.name() == "observe", &self.panics);
            queue.add(map.name().into());
        }
    }

    fn inquire(&mut self, name: &Text) -> Option<BoxFuture<'static, ()>> {
        let panics = self.panics.clone();
        (name == "inquire").then(|| async move { panic_if(true, &panics) }.boxed())
    }

    fn plan(&mut self, name: &Text, _: Timestamp) -> Plan {
        panic_if(name == "plan", &self.panics);
        self.maps.get("default", name).iter().map(|map| Action::delete::<ConfigMap>(map)).collect()
    }
}

async fn after_panic_in(step: &str) -> (World, Arc<AtomicUsize>) {
    let (world, panics) = (World::new().await, Arc::<AtomicUsize>::default());
    world.start(Fragile { maps: world.registry.objects(), panics: panics.clone() }).await;
    world.create::<ConfigMap>(&format!("metadata: {{name: {step}}}")).await;
    world.create::<ConfigMap>("metadata: {name: other}").await;
    (world, panics)
}

#[tokio::test]
async fn a_key_that_panics_backs_off_and_holds_up_no_other() {
    for step in ["plan", "inquire"] {
        let (world, panics) = after_panic_in(step).await;
        world.edit::<ConfigMap>(step, |map| map.immutable().set(true)).await;
        assert_eq!((world.get::<ConfigMap>("other").is_none(), panics.load(Relaxed)), (true, 1), "{step}");
        // After 5 ms, 10 ms more, and so on.
        world.advance(1).await;
        assert_eq!(panics.load(Relaxed), 8, "{step}");
    }
}

#[tokio::test]
async fn any_other_panic_starts_the_controller_again_after_a_pause() {
    let (world, _) = after_panic_in("observe").await;
    let left = || ["observe", "other"].map(|name| world.get::<ConfigMap>(name).is_some());
    assert_eq!(left(), [true, true]);
    world.advance(1).await;
    assert_eq!(left(), [false, false]);
}
