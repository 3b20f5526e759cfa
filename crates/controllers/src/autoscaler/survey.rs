//! What an autoscaler must ask for before it can decide: its target's scale, and the metrics that other servers have.

use std::sync::Arc;

use coracle_api::autoscaling::v1::ScaleDraft;
use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler as Autoscaler;
use coracle_api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscalerSpecDraft, MetricIdentifier, MetricSpec,
};
use coracle_control::Type;
use coracle_object::Value;
use coracle_object::selector::LabelSelector;
use coracle_policy::User;
use coracle_registry::{CallError, Catalog, Registry, Reply, Request, Served, Stored};
use futures_util::future::BoxFuture;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

/// The way to aggregated API servers, and to kubelets.
pub trait MetricsApis: Send + Sync {
    /// Whether some server answers for a path.
    fn is_available(&self, path: &str) -> bool;

    /// Gives the JSON at `path`, which is encoded and may have a query.
    fn get<'a>(&'a self, user: &'a User, path: &'a str) -> BoxFuture<'a, Result<Value, CallError>>;

    /// What the cluster itself would list of these pods in `metrics.k8s.io`, if any node is real.
    fn measure<'a>(&'a self, _namespace: &'a str, _pods: &'a LabelSelector) -> BoxFuture<'a, Option<Value>> {
        Box::pin(async { None })
    }
}

pub(super) struct Survey {
    pub(super) spec: HorizontalPodAutoscalerSpecDraft,
    pub(super) target: Result<Target, String>,
    /// For each metric, unless the target has none to give. `None` for a resource that only simulation reports.
    pub(super) answers: Vec<Option<Result<Value, String>>>,
}

pub(super) struct Target {
    pub(super) kind: Type,
    pub(super) scale: ScaleDraft,
}

impl Target {
    /// An error has the reason for an Event, and a message.
    pub(super) fn selector(&self) -> Result<LabelSelector, (&'static str, String)> {
        match *self.scale.view().status().selector() {
            "" => Err(("SelectorRequired", "the target's scale has no selector".into())),
            text => {
                text.parse().map_err(|why| ("InvalidSelector", format!("the target's selector is malformed: {why}")))
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Surveyor {
    pub(super) registry: Arc<Registry>,
    pub(super) apis: Arc<dyn MetricsApis>,
}

impl Surveyor {
    pub(super) async fn survey(&self, autoscaler: &Stored<Autoscaler>) -> Survey {
        let (spec, namespace, user) = (autoscaler.view().spec(), autoscaler.namespace(), super::identity().user);
        let (catalog, name) = (self.registry.catalog(), spec.scale_target_ref().name().to_string());
        let served = kinds_named(&catalog, spec.scale_target_ref()).find(|served| served.endpoint("scale").is_some());
        let unknown = format!(
            "no kind {:?} with a scale is served in {:?}",
            *spec.scale_target_ref().kind(),
            *spec.scale_target_ref().api_version()
        );
        let served = served.filter(|served| served.resource.namespaced).cloned().ok_or(unknown);
        let spec = spec.to_draft();
        let target = async { self.target(&*served?, namespace, &name, &user).await }.await;

        let selector = target.as_ref().ok().and_then(|target| target.selector().ok());
        let mut answers = Vec::new();
        if let Some(pods) = &selector {
            for path in Vec::from_iter(spec.view().metrics().iter().map(|it| self.path(namespace, it, pods))) {
                answers.push(match path {
                    Some(Ok(path)) => Some(self.apis.get(&user, &path).await.map_err(|why| why.0)),
                    Some(Err(why)) => Some(Err(why)),
                    None => self.apis.measure(namespace, pods).await.map(Ok),
                });
            }
        }
        Survey { spec, target, answers }
    }

    async fn target(&self, served: &Served, namespace: &str, name: &str, user: &User) -> Result<Target, String> {
        let request = Request::new(served, namespace, name, user, "").to_subresource("scale");
        match async { self.registry.get(&request?, 0).await }.await.map_err(|status| status.message)? {
            Reply::Value(_, scale) => Ok(Target { kind: served.type_.clone(), scale: ScaleDraft::from_map(scale) }),
            Reply::Object(_) => Err(format!("{} has no scale", served.plural())),
        }
    }

    fn path(&self, namespace: &str, metric: MetricSpec<'_>, pods: &LabelSelector) -> Option<Result<String, String>> {
        let custom = || self.root("custom.metrics.k8s.io", &["v1beta2", "v1beta1"], namespace);
        let pods = pods.to_string();
        let path = || {
            Ok(match *metric.type_() {
                "Pods" => {
                    let (name, series) = identify(metric.pods().or_blank().metric())?;
                    format!("{}/pods/*/{name}{}", custom()?, query(&[("labelSelector", &pods), (SERIES, &series)]))
                }
                "Object" => {
                    let source = metric.object().or_blank();
                    let ((name, series), object) =
                        (identify(source.metric())?, self.locate(source.described_object())?);
                    format!("{}/{object}/{name}{}", custom()?, query(&[(SERIES, &series)]))
                }
                "External" => {
                    let (name, series) = identify(metric.external().or_blank().metric())?;
                    let root = self.root("external.metrics.k8s.io", &["v1beta1"], namespace)?;
                    // It stands where a resource would, and upstream's client puts those in lower case.
                    format!("{root}/{}{}", name.to_lowercase(), query(&[("labelSelector", &series)]))
                }
                _ => format!(
                    "{}/pods{}",
                    self.root("metrics.k8s.io", &["v1beta1"], namespace)?,
                    query(&[("labelSelector", &pods)])
                ),
            })
        };
        Some(path()).filter(|path| path.is_ok() || !metric.type_().ends_with("Resource"))
    }

    /// A namespace's path, in the first of these versions that some server has.
    fn root(&self, group: &str, versions: &[&str], namespace: &str) -> Result<String, String> {
        let mut roots = versions.iter().map(|version| format!("/apis/{group}/{version}/namespaces/{namespace}"));
        roots.find(|root| self.apis.is_available(root)).ok_or_else(|| format!("no APIService of {group} is available"))
    }

    /// Where an object's metrics are, within a namespace. A Namespace can only be the autoscaler's own.
    fn locate(&self, object: CrossVersionObjectReference<'_>) -> Result<String, String> {
        let catalog = self.registry.catalog();
        let served = kinds_named(&catalog, object).next();
        let served =
            served.ok_or_else(|| format!("no kind {:?} is served in {:?}", *object.kind(), *object.api_version()))?;
        Ok(match (served.group(), served.plural()) {
            ("", "namespaces") => "metrics".into(),
            _ => format!("{}/{}", served.qualified_resource(), encoded(*object.name())),
        })
    }
}

const SERIES: &str = "metricLabelSelector";

/// Upstream goes by the group and kind, and pays no heed to the version.
fn kinds_named<'a>(
    catalog: &'a Catalog,
    object: CrossVersionObjectReference<'_>,
) -> impl Iterator<Item = &'a Arc<Served>> {
    let (kind, group) = (*object.kind(), object.api_version().get().split_once('/').map_or("", |(group, _)| group));
    catalog.all().filter(move |served| served.type_.meta().kind == kind && served.group() == group)
}

/// A metric's encoded name, and the selector of its series.
fn identify(metric: MetricIdentifier<'_>) -> Result<(String, String), String> {
    let series = metric.selector().or_blank().parse().map_err(|why| format!("its selector is malformed: {why}"))?;
    Ok((encoded(*metric.name()).to_string(), series.to_string()))
}

fn query(parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty()).enumerate();
    given
        .map(|(index, (name, value))| format!("{}{name}={}", if index == 0 { '?' } else { '&' }, encoded(value)))
        .collect()
}

fn encoded(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}
