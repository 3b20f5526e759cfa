//! The port through which simulated nodes answer what a kubelet or a metrics server would be asked.

use std::fmt::Debug;

use coracle_api::core::v1::PodLogOptions;
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_object::{Map, Quantity, Status, Text};
use futures_util::future::BoxFuture;

use crate::{Registry, Stored};

pub trait Simulator: Debug + Send + Sync {
    /// Whether any node is simulated.
    fn is_on(&self, registry: &Registry) -> bool;

    /// Whether this node is simulated and has not been silenced.
    fn is_up(&self, node: &Stored<Node>) -> bool;

    /// What is wrong with the annotations that steer simulation, in an object of a built-in `kind`.
    fn review(&self, kind: &str, object: &Map) -> Vec<String>;

    /// `pod` must be on a simulated node, and `options` must name one of its containers.
    fn log(&self, registry: &Registry, pod: &Stored<Pod>, options: PodLogOptions<'_>) -> Result<Log, Status>;

    /// Of each container that is running on a node that is up.
    fn usage(&self, registry: &Registry, pod: &Stored<Pod>) -> Vec<Usage>;
}

pub struct Log {
    pub content: Vec<u8>,
    /// For a log that is followed: it ends when the container does.
    pub end: Option<BoxFuture<'static, ()>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    pub container: Text,
    pub cpu: Quantity,
    pub memory: Quantity,
}

impl Registry {
    /// `None` while no node is simulated.
    pub fn simulator(&self) -> Option<&dyn Simulator> {
        self.settings.simulator.as_deref().filter(|simulator| simulator.is_on(self))
    }
}
