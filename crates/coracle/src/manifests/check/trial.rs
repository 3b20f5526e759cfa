//! Sends manifests to a sandbox, and gathers all that is said of them.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use coracle_api::admissionregistration::v1::shape::{
    MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
    ValidatingWebhookConfiguration,
};
use coracle_api::apiextensions::v1::{CustomResourceDefinitionDraft, shape::CustomResourceDefinition};
use coracle_api::core::v1::shape::Pod;
use coracle_api::{AnyObjectDraft, Draft};
use coracle_object::{Map, Text};
use coracle_registry::{Catalog, Served};
use coracle_store::{CollectionId, Object};

use super::Options;
use super::answer::{Answer, Deniers};
use super::fields::Conformed;
use super::pods::{self, Sample};
use super::sandbox::{Sandbox, Write};
use super::stage::{self, Stage};
use super::stand_ins::StandIns;
use crate::manifests::apply::establish;
use crate::manifests::{Finding, Manifest, Remark, convert};

struct Trial<'a> {
    options: &'a Options,
    sandbox: Sandbox,
    stand_ins: StandIns,
    deniers: Deniers,
    /// Where each object was first defined.
    defined: HashMap<(CollectionId, Text, Text), &'a Manifest>,
    findings: Vec<Finding>,
}

struct Accepted<'a> {
    manifest: &'a Manifest,
    served: Arc<Served>,
    object: Map,
}

pub(super) async fn hold(manifests: &[Manifest], options: &Options) -> Result<Vec<Finding>> {
    let sandbox = Sandbox::start(options.service_cluster_ip_range.clone()).await?;
    let (stand_ins, deniers, defined, findings) = Default::default();
    let mut trial = Trial { options, sandbox, stand_ins, deniers, defined, findings };
    // What policies depend on has to be there before them, and is shown to them afterwards.
    let mut unjudged = Vec::new();
    for group in stage::in_order(manifests).chunk_by(|a, b| a.0 == b.0) {
        for (stage, manifest) in group {
            unjudged.extend(trial.try_out(manifest).await.filter(|_| *stage < Stage::Policies));
        }
        trial.sandbox.registry.clock().settled().await;
        if group[0].0 == Stage::Policies {
            for Accepted { manifest, served, object } in unjudged.drain(..) {
                let answer = trial.sandbox.send(&served, &object, Write::Tried).await;
                trial.tell(manifest, answer.remarks(&trial.deniers));
            }
        }
    }
    Ok(trial.findings)
}

impl<'a> Trial<'a> {
    fn tell(&mut self, manifest: &Manifest, remarks: impl IntoIterator<Item = Remark>) {
        self.findings.extend(remarks.into_iter().map(|remark| manifest.locate(remark)));
    }

    async fn try_out(&mut self, manifest: &'a Manifest) -> Option<Accepted<'a>> {
        let catalog = self.sandbox.registry.catalog();
        let served = match crate::manifests::served(manifest, &catalog) {
            Ok(served) => served.clone(),
            Err(refusal) => {
                self.tell(manifest, [self.excuse(manifest, &catalog, refusal)]);
                return None;
            }
        };
        let mut conformed = Conformed::of(manifest.config(), &served);
        self.tell(manifest, std::mem::take(&mut conformed.remarks));
        let (mut object, mut remarks) = (conformed.object.take()?, Vec::new());
        let is_accepted = self.admit(manifest, &served, &mut object, &mut remarks).await.is_some();
        let remarks = remarks.into_iter().filter(|remark| !conformed.has_caused(remark));
        self.tell(manifest, remarks.map(|remark| as_written(&served, remark)));
        is_accepted.then_some(Accepted { manifest, served, object })
    }

    /// A kind of a group that nothing here defines may well be served by the cluster that the files are for.
    fn excuse(&self, manifest: &Manifest, catalog: &Catalog, refusal: Remark) -> Remark {
        let group = manifest.text("apiVersion").split_once('/').map_or("", |(group, _)| group);
        // Others may define more kinds in a group that a definition has begun, but not in one that is built in.
        let is_rival = |served: &Arc<Served>| !served.is_custom() || served.type_.meta().kind == manifest.text("kind");
        let message = &refusal.message;
        if !group.contains('.') || catalog.all().any(|served| served.group() == group && is_rival(served)) {
            refusal
        } else if self.options.skip_unknown_kinds {
            Remark::note("kind", "its definition is not in the files, so it was not checked")
        } else if group == convert::KUSTOMIZE {
            refusal
        } else {
            Remark::error("kind", format_args!("{message}: give a valid definition of it too, or --skip-unknown-kinds"))
        }
    }

    /// `None` if the object is refused, or repeats another.
    async fn admit(
        &mut self,
        manifest: &'a Manifest,
        served: &Served,
        object: &mut Map,
        remarks: &mut Vec<Remark>,
    ) -> Option<()> {
        let namespace = manifest.metadata("namespace").unwrap_or(&self.options.namespace);
        let namespace = if served.resource.namespaced { namespace } else { "" };
        AnyObjectDraft::over(object).metadata().namespace().set(namespace);
        remarks.extend(self.stand_ins.for_namespace(&self.sandbox, namespace).await);
        if remarks.iter().any(Remark::is_error) {
            // So that the rest of it can still be judged.
            AnyObjectDraft::over(object).metadata().namespace().set("default");
        }
        if served.is::<Pod>() {
            remarks.extend(self.stand_ins.for_pod(&self.sandbox, Draft::over(object)).await);
        }

        let repetition = self.repetition(manifest, served, namespace);
        let answer = match repetition {
            Some(_) => self.sandbox.send(served, object, Write::Tried).await,
            None => self.store(served, object, remarks).await,
        };
        remarks.extend(answer.remarks(&self.deniers).into_iter().chain(repetition.clone()));
        let stored = answer.outcome.ok().flatten().filter(|_| repetition.is_none())?;
        self.follow_up(served, &stored, remarks).await;
        Some(())
    }

    fn repetition(&mut self, manifest: &'a Manifest, served: &Served, namespace: &str) -> Option<Remark> {
        let key = (served.collection, namespace.into(), manifest.metadata("name")?.into());
        let first = *self.defined.entry(key).or_insert(manifest);
        if std::ptr::eq(first, manifest) {
            return None;
        }
        let Finding { file, line, .. } = first.locate(Remark::note("metadata.name", ""));
        Some(match first.object == manifest.object {
            true => Remark::warning("metadata.name", format_args!("it repeats the one at {file}:{line}")),
            false => Remark::error("metadata.name", format_args!("it is defined differently at {file}:{line}")),
        })
    }

    /// Two kinds are judged as they were written, but stored in a form that suits a sandbox.
    async fn store(&mut self, served: &Served, object: &Map, remarks: &mut Vec<Remark>) -> Answer {
        let mut adapted = object.clone();
        if served.is::<ValidatingAdmissionPolicyBinding>() {
            self.deniers.soften(Draft::over(&mut adapted));
        } else if served.is::<CustomResourceDefinition>() {
            let spec = CustomResourceDefinitionDraft::over(&mut adapted).spec();
            if spec.view().conversion().is_some_and(|conversion| conversion.strategy() == "Webhook") {
                spec.conversion().clear();
                remarks.push(Remark::note("spec.conversion", "its webhook is not called"));
            }
        }
        if adapted != *object {
            let answer = self.sandbox.send(served, object, Write::Tried).await;
            if answer.outcome.is_err() {
                return answer;
            }
        }
        self.sandbox.send(served, &adapted, Write::Kept).await
    }

    /// Finds what a cluster would find only some time after it has accepted the object.
    async fn follow_up(&mut self, served: &Served, stored: &Object, remarks: &mut Vec<Remark>) {
        let registry = self.sandbox.registry.clone();
        if served.is::<CustomResourceDefinition>() {
            remarks.extend(establish(&registry, stored.name()).await.err());
        } else if served.is::<ValidatingAdmissionPolicy>() {
            registry.clock().settled().await;
            let Some(policy) = registry.objects::<ValidatingAdmissionPolicy>().get("", stored.name()) else { return };
            let warnings = policy.view().status().type_checking().or_blank().expression_warnings();
            remarks.extend(warnings.iter().map(|found| Remark::warning(&found.field_ref(), found.warning().trim())));
        } else if served.is::<MutatingWebhookConfiguration>() || served.is::<ValidatingWebhookConfiguration>() {
            remarks.push(Remark::note("webhooks", "they are not called"));
        } else if let Some(mut sample) = Sample::of(served, || served.decode(stored).ok()) {
            let mut found = self.stand_ins.for_pod(&self.sandbox, &mut sample.pod).await;
            let answer =
                self.sandbox.send(registry.catalog().of::<Pod>(), sample.pod.view().as_map(), Write::Tried).await;
            found.extend(answer.remarks(&self.deniers));
            found.retain(|new| !remarks.iter().any(|known| known.message == new.message));
            remarks.retain(|known| !found.iter().any(|new| pods::foretells(known, new)));
            remarks.extend(found.into_iter().map(|remark| sample.refer(remark)));
        }
    }
}

/// What all the versions of a definition share is reported, as upstream does, under names that no manifest has.
fn as_written(served: &Served, remark: Remark) -> Remark {
    let respelled = [
        ("spec.validation", "spec.versions[0].schema"),
        ("spec.subresources", "spec.versions[0].subresources"),
        ("spec.additionalPrinterColumns", "spec.versions[0].additionalPrinterColumns"),
        ("spec.selectableFields", "spec.versions[0].selectableFields"),
    ];
    let mut respelled = respelled.into_iter().filter(|_| served.is::<CustomResourceDefinition>());
    match respelled.find_map(|(from, to)| Some(format!("{to}{}", remark.field.strip_prefix(from)?))) {
        Some(field) => Remark { field: field.into(), ..remark },
        None => remark,
    }
}
