use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{self, Registry};

use crate::Histogram;

/// A name, and what it means. The page adds a full stop to that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric(pub &'static str, pub &'static str);

type Labels<'a> = &'a [(&'static str, &'a str)];

/// Names, labels and series come out sorted, as upstream's do.
#[derive(Default)]
pub struct Page(BTreeMap<Metric, Family>);

#[derive(Debug, Default)]
struct Family(BTreeMap<Vec<(&'static str, String)>, Box<dyn registry::Metric>>);

impl Page {
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    pub fn counter(&mut self, metric: Metric, labels: Labels<'_>, value: usize) {
        self.add(metric, labels, ConstCounter::new(value as u64));
    }

    pub fn gauge(&mut self, metric: Metric, labels: Labels<'_>, value: usize) {
        self.add(metric, labels, ConstGauge::new(value));
    }

    pub fn histogram(&mut self, metric: Metric, labels: Labels<'_>, histogram: &Histogram) {
        self.add(metric, labels, histogram.clone());
    }

    fn add(&mut self, metric: Metric, labels: Labels<'_>, value: impl registry::Metric) {
        let mut labels: Vec<_> = labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        labels.sort_unstable();
        self.0.entry(metric).or_default().0.insert(labels, Box::new(value));
    }

    pub fn into_text(self) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        for (Metric(name, help), family) in self.0 {
            // The encoder gives every counter this ending.
            registry.register(name.strip_suffix("_total").unwrap_or(name), help, family);
        }
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    }
}

impl EncodeMetric for Family {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(labels, value)| value.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        self.0.values().next().map_or(MetricType::Unknown, |value| value.metric_type())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_sorted_and_a_label_stays_inside_its_quotes() {
        let (mut page, hits) = (Page::default(), Metric("hits_total", "Hits"));
        page.gauge(Metric("size", "Size"), &[], 3);
        page.counter(hits, &[("b", "2"), ("a", "z\"\n")], 1);
        page.counter(hits, &[("b", "1"), ("a", "y")], 2);
        let want = [
            "# HELP hits_total Hits.",
            "# TYPE hits_total counter",
            r#"hits_total{a="y",b="1"} 2"#,
            r#"hits_total{a="z\"\n",b="2"} 1"#,
            "# HELP size Size.",
            "# TYPE size gauge",
            "size 3",
        ];
        assert_eq!(Vec::from_iter(page.into_text().unwrap().lines()), want);
    }
}
