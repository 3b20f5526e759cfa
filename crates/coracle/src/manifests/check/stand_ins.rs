//! What manifests refer to without defining it is taken to be in the cluster already.

use std::collections::HashSet;

use coracle_api::core::v1::PodDraft;
use coracle_api::core::v1::shape::{Namespace, ServiceAccount};
use coracle_api::node::v1::shape::RuntimeClass;
use coracle_api::scheduling::v1::shape::PriorityClass;
use coracle_api::{AnyObjectDraft, Shape};
use coracle_object::{Map, Text, map};

use super::answer::Deniers;
use super::sandbox::{Sandbox, Write};
use crate::manifests::Remark;

/// The kinds and names of those that have been made.
#[derive(Default)]
pub(super) struct StandIns(HashSet<(&'static str, Text)>);

impl StandIns {
    pub(super) async fn for_namespace(&mut self, sandbox: &Sandbox, name: &str) -> Option<Remark> {
        self.provide::<Namespace>(sandbox, "metadata.namespace", ["", name], Map::new()).await
    }

    /// Also clears the fields that would have to agree with a class of which only the name is known.
    pub(super) async fn for_pod(&mut self, sandbox: &Sandbox, pod: &mut PodDraft) -> Vec<Remark> {
        let (written, mut remarks) = (pod.clone(), Vec::new());
        let (namespace, spec) = (*written.view().metadata().namespace(), written.view().spec());

        let named = [*spec.service_account_name(), *spec.service_account()].into_iter().find(|name| !name.is_empty());
        let account = named.unwrap_or("default");
        let remark =
            self.provide::<ServiceAccount>(sandbox, "spec.serviceAccountName", [namespace, account], Map::new());
        remarks.extend(remark.await.filter(|_| account != "default"));

        let class = *spec.priority_class_name();
        remarks.extend(self.provide::<PriorityClass>(sandbox, "spec.priorityClassName", ["", class], Map::new()).await);
        if self.has::<PriorityClass>(class) {
            pod.spec().priority().clear();
            pod.spec().preemption_policy().clear();
        }

        let (class, handler) = (spec.runtime_class_name().unwrap_or_default(), map! { "handler": "unknown" });
        remarks.extend(self.provide::<RuntimeClass>(sandbox, "spec.runtimeClassName", ["", class], handler).await);
        if self.has::<RuntimeClass>(class) {
            pod.spec().overhead().clear();
        }
        remarks
    }

    fn has<S: Shape>(&self, name: &str) -> bool {
        self.0.contains(&(S::TYPE.kind, name.into()))
    }

    /// Makes an `S` if there is none, and says so at the `field` that names it. No cluster has one that is refused.
    async fn provide<S: Shape>(
        &mut self,
        sandbox: &Sandbox,
        field: &str,
        [namespace, name]: [&str; 2],
        mut object: Map,
    ) -> Option<Remark> {
        if name.is_empty() || sandbox.registry.objects::<S>().get(namespace, name).is_some() {
            return None;
        }
        let metadata = AnyObjectDraft::over(&mut object).metadata();
        metadata.namespace().set(namespace);
        metadata.name().set(name);
        let answer = sandbox.send(sandbox.registry.catalog().of::<S>(), &object, Write::Unjudged).await;
        if let Some(refusal) = answer.remarks(&Deniers::default()).into_iter().find(Remark::is_error) {
            return Some(Remark { field: field.into(), ..refusal });
        }
        let kind = S::TYPE.kind;
        self.0.insert((kind, name.into()));
        Some(Remark::note(field, format_args!("the files do not make the {kind} {name:?}, so it is taken to exist")))
    }
}
