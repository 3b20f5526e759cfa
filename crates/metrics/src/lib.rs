//! Metrics are plain numbers that live beside what they count. Nothing is registered or sampled: a scrape passes a
//! [`Page`] round, and each part writes its own on it.

mod page;
mod queues;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use page::{Metric, Page};
pub use prometheus_client::metrics::histogram::Histogram;
pub use queues::{QueueMetrics, Queues};

/// Upstream's buckets for requests, to the API and to its storage alike.
pub const REQUEST_SECONDS: [f64; 23] =
    [0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1., 1.25, 1.5, 2., 3., 4., 5., 6., 8., 10., 15., 20., 30., 45., 60.];

/// The value of a counter or a gauge.
#[derive(Debug, Default)]
pub struct Count(AtomicUsize);

impl Count {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn subtract(&self, amount: usize) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}
