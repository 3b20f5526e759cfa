//! The work queues of controllers.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Count, Histogram, Metric, Page};

const ADDS: Metric = Metric("workqueue_adds_total", "Keys that became due");
const DEPTH: Metric = Metric("workqueue_depth", "Keys that are due");
const RETRIES: Metric = Metric("workqueue_retries_total", "Plans that failed, and are to be made again");
const WAITS: Metric = Metric("workqueue_queue_duration_seconds", "How long a key was due before its plan was made");
const WORK: Metric = Metric("workqueue_work_duration_seconds", "How long a plan took to make and to perform");
const SECONDS: [f64; 10] = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1., 10.];

#[derive(Default)]
pub struct Queues(Mutex<BTreeMap<String, Arc<QueueMetrics>>>);

pub struct QueueMetrics {
    pub adds: Count,
    pub depth: Count,
    pub retries: Count,
    pub wait_seconds: Histogram,
    pub work_seconds: Histogram,
}

impl Default for QueueMetrics {
    fn default() -> Self {
        let (adds, depth, retries) = Default::default();
        Self { adds, depth, retries, wait_seconds: Histogram::new(SECONDS), work_seconds: Histogram::new(SECONDS) }
    }
}

impl Queues {
    /// Queues of one name are counted together.
    pub fn named(&self, name: String) -> Arc<QueueMetrics> {
        self.0.lock().entry(name).or_default().clone()
    }

    pub fn report(&self, page: &mut Page) {
        for (name, queue) in self.0.lock().iter() {
            let labels = &[("name", name.as_str())];
            page.counter(ADDS, labels, queue.adds.get());
            page.gauge(DEPTH, labels, queue.depth.get());
            page.counter(RETRIES, labels, queue.retries.get());
            page.histogram(WAITS, labels, &queue.wait_seconds);
            page.histogram(WORK, labels, &queue.work_seconds);
        }
    }
}
