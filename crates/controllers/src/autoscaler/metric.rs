//! How many replicas one metric asks for.

use coracle_api::autoscaling::v1::Scale;
use coracle_api::autoscaling::v2::{MetricSpec, MetricStatusDraft, MetricTarget, MetricValueStatusDraft};
use coracle_api::core::v1::shape::Pod;
use coracle_object::Quantity;
use coracle_object::quantity::Notation::Decimal;
use coracle_registry::Stored;
use foldhash::HashMap;
use jiff::Timestamp;

use super::demand::Demand;
use super::readings::{Reading, resource_of};
use super::replicas::{Aim, Sample, Standing, estimate, is_tolerable, scaled};

const NO_PODS: &str = "the target's selector matches no pod";

/// What is being scaled, as it stands.
pub(super) struct Fleet<'a> {
    pub(super) scale: Scale<'a>,
    pub(super) pods: &'a [Stored<Pod>],
    pub(super) now: Timestamp,
}

/// The reason under which a metric's failure is told, and the metric in a few words.
pub(super) fn describe(metric: MetricSpec<'_>) -> (&'static str, String) {
    match (*metric.type_(), resource_of(metric).unwrap_or_default()) {
        ("Pods", _) => ("FailedGetPodsMetric", format!("pods metric {}", metric.pods().or_blank().metric().name())),
        ("Object", _) => {
            let source = metric.object().or_blank();
            ("FailedGetObjectMetric", format!("{} metric {}", source.described_object().kind(), source.metric().name()))
        }
        ("External", _) => {
            ("FailedGetExternalMetric", format!("external metric {}", metric.external().or_blank().metric().name()))
        }
        (_, (resource, "")) => ("FailedGetResourceMetric", format!("{resource} resource")),
        (_, (resource, container)) => {
            ("FailedGetContainerResourceMetric", format!("{resource} resource of container {container}"))
        }
    }
}

impl Fleet<'_> {
    pub(super) fn propose(
        &self,
        metric: MetricSpec<'_>,
        readings: &[Reading],
    ) -> Result<(i32, MetricStatusDraft), String> {
        let mut status = MetricStatusDraft::new();
        status.type_().set(metric.type_());
        let (resource, container) = resource_of(metric).unwrap_or_default();
        let replicas = match *metric.type_() {
            "Pods" => {
                let (source, told) = (metric.pods().or_blank(), status.pods().edit());
                told.metric().assign(source.metric());
                self.by_pods(source.target(), ("", ""), readings, told.current())
            }
            "Object" => {
                let (source, told) = (metric.object().or_blank(), status.object().edit());
                told.metric().assign(source.metric());
                told.described_object().assign(source.described_object());
                self.by_total(source.target(), source.target().type_() == "AverageValue", readings, told.current())
            }
            "External" => {
                let (source, told) = (metric.external().or_blank(), status.external().edit());
                told.metric().assign(source.metric());
                self.by_total(source.target(), source.target().average_value().is_some(), readings, told.current())
            }
            "ContainerResource" => {
                let (source, told) = (metric.container_resource().or_blank(), status.container_resource().edit());
                told.name().set(resource);
                told.container().set(container);
                self.by_pods(source.target(), (resource, container), readings, told.current())
            }
            _ => {
                let (source, told) = (metric.resource().or_blank(), status.resource().edit());
                told.name().set(resource);
                self.by_pods(source.target(), (resource, ""), readings, told.current())
            }
        };
        Ok((replicas?, status))
    }

    /// For a metric that each pod has.
    fn by_pods(
        &self,
        target: MetricTarget<'_>,
        (resource, container): (&str, &str),
        readings: &[Reading],
        told: &mut MetricValueStatusDraft,
    ) -> Result<i32, String> {
        let average = target.average_value().map(|amount| Aim::Average(amount.millis()));
        let aim = average.or(target.average_utilization().map(Aim::Utilization)).ok_or("it has no target")?;
        self.pods.first().ok_or(NO_PODS)?;
        let readings: HashMap<_, _> = readings.iter().map(|reading| (reading.of.as_str(), reading)).collect();
        let sample = |pod: &Stored<Pod>| {
            let demand = pod.summary::<Demand>();
            let standing = match readings.get(pod.name()) {
                _ if demand.phase == "Pending" => Standing::Starting,
                None => Standing::Unmeasured,
                Some(reading) if resource == "cpu" && demand.is_warming_up(reading, self.now) => Standing::Starting,
                Some(reading) => Standing::Measured(reading.millis),
            };
            let request = if average.is_some() { Some(0) } else { demand.request(resource, container) };
            let request = request
                .ok_or_else(|| format!("missing request for {resource} in a container of Pod {}", pod.name()))?;
            Ok(Sample { standing, request })
        };
        let counted =
            self.pods.iter().filter(|pod| !pod.is_being_deleted() && pod.summary::<Demand>().phase != "Failed");
        let samples = counted.map(sample).collect::<Result<Vec<_>, String>>()?;
        let estimate = estimate(&samples, aim, *self.scale.spec().replicas())?;
        told.average_value().set(Quantity::from_millis(estimate.average, Decimal));
        told.average_utilization().set(estimate.utilization);
        Ok(estimate.replicas)
    }

    /// For a metric of something else, such as the length of a queue.
    fn by_total(
        &self,
        target: MetricTarget<'_>,
        is_per_pod: bool,
        readings: &[Reading],
        told: &mut MetricValueStatusDraft,
    ) -> Result<i32, String> {
        let total =
            readings.iter().map(|reading| reading.millis).reduce(i64::saturating_add).ok_or("it has no reading")?;
        let aim = if is_per_pod { target.average_value() } else { target.value() };
        let ratio = total as f64 / aim.ok_or("it has no target of its type")?.millis() as f64;
        if is_per_pod {
            let present = *self.scale.status().replicas();
            let average = (total as f64 / f64::from(present.max(1))).ceil() as i64;
            told.average_value().set(Quantity::from_millis(average, Decimal));
            return Ok(if is_tolerable(ratio / f64::from(present)) { present } else { scaled(1, ratio) });
        }
        told.value().set(Quantity::from_millis(total, Decimal));
        if is_tolerable(ratio) {
            return Ok(*self.scale.spec().replicas());
        }
        self.pods.first().ok_or(NO_PODS)?;
        Ok(scaled(self.pods.iter().filter(|pod| pod.summary::<Demand>().is_ready()).count(), ratio))
    }
}
