//! What the store holds, and how long its writes take. Reads never leave memory, and so are not storage requests.

use std::time::Duration;

use coracle_metrics::{Histogram, Metric, Page, Queues, REQUEST_SECONDS};
use coracle_store::{CollectionId, Write};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Registry;

const OBJECTS: Metric = Metric("apiserver_storage_objects", "Objects that are stored");
const RESOURCE_OBJECTS: Metric = Metric("apiserver_resource_objects", "Objects that are stored");
const RESOURCE_BYTES: Metric = Metric("apiserver_resource_size_estimate_bytes", "About how much memory they take up");
const DURATION: Metric = Metric("etcd_request_duration_seconds", "How long a write took to become durable");
const WRITES: Metric = Metric("etcd_requests_total", "Writes to the store");
const ERRORS: Metric = Metric("etcd_request_errors_total", "Writes that the store could not save");

#[derive(Default)]
pub(crate) struct Metrics {
    writes: Mutex<HashMap<Operation, Writes>>,
    queues: Queues,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Operation(&'static str, CollectionId);

struct Writes {
    seconds: Histogram,
    count: usize,
    errors: usize,
}

impl Operation {
    pub(crate) fn of(write: &Write) -> Self {
        match write {
            Write::Create(object) => Self("create", object.collection()),
            Write::Replace(object, _) => Self("update", object.collection()),
            Write::Delete(object) => Self("delete", object.collection()),
        }
    }
}

impl Metrics {
    pub(crate) fn count_write(&self, operation: Operation, took: Duration, has_failed: bool) {
        let mut all = self.writes.lock();
        let first = || Writes { seconds: Histogram::new(REQUEST_SECONDS), count: 0, errors: 0 };
        let writes = all.entry(operation).or_insert_with(first);
        writes.seconds.observe(took.as_secs_f64());
        writes.count += 1;
        writes.errors += usize::from(has_failed);
    }
}

impl Registry {
    /// Where controllers keep the metrics of their queues.
    pub fn queues(&self) -> &Queues {
        &self.metrics.queues
    }

    pub fn report(&self, page: &mut Page) {
        let catalog = self.catalog();
        for served in catalog.stored() {
            let (census, resource) = (self.store.census(served.collection), served.qualified_resource());
            let labels = &[("group", resource.group), ("resource", resource.name)];
            page.gauge(OBJECTS, &[("resource", &resource.to_string())], census.objects());
            page.gauge(RESOURCE_OBJECTS, labels, census.objects());
            page.gauge(RESOURCE_BYTES, labels, census.bytes());
        }
        self.metrics.writes.lock().retain(|Operation(operation, collection), writes| {
            let Some(served) = catalog.by_collection(*collection) else { return false };
            let labels = &[("operation", *operation), ("group", served.group()), ("resource", served.plural())];
            page.histogram(DURATION, labels, &writes.seconds);
            page.counter(WRITES, labels, writes.count);
            page.counter(ERRORS, labels, writes.errors);
            true
        });
        self.metrics.queues.report(page);
    }
}
