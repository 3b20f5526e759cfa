//! What every namespace is given: its default ServiceAccount, and the cluster's root certificate.

use coracle_api::core::v1::{ConfigMapDraft, ServiceAccountDraft, shape};
use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_api::{Draft, Shape};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, ROOT_CERTIFICATES, Registry, Served, Stored};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

pub fn default_service_accounts(registry: &Registry) -> impl Controller + use<> {
    Furnisher::new(registry, DefaultAccount)
}

/// Makes `default/default` ahead of its controller, so that a cluster's first pod is not refused for want of it.
pub async fn first_service_account(registry: &Registry) {
    let Identity { user, manager, .. } = Identity::controller(DefaultAccount::ACCOUNT);
    if let Some(create) = plan(&DefaultAccount, "default", registry.objects().get("default", DefaultAccount::NAME)) {
        // If this fails, the controller tries again.
        let _ = create.perform(registry, &user, manager).await;
    }
}

/// Publishes `pem`, by which pods know the API server.
pub fn root_certificates(registry: &Registry, pem: &str) -> impl Controller + use<> {
    Furnisher::new(registry, RootCertificate(pem.into()))
}

/// Whether this is what a namespace has without asking.
pub(crate) fn is_fixture(served: &Served, name: &str) -> bool {
    fn is<F: Fixture>(served: &Served, name: &str) -> bool {
        served.is::<F::Shape>() && name == F::NAME
    }
    is::<DefaultAccount>(served, name) || is::<RootCertificate>(served, name)
}

trait Fixture: Send + 'static {
    type Shape: Shape;
    const NAME: &str;
    const ACCOUNT: &str;

    /// Puts into a new object, or back into an existing one, all that it must have.
    fn furnish(&self, object: &mut Draft<Self::Shape>);
}

struct DefaultAccount;

impl Fixture for DefaultAccount {
    type Shape = shape::ServiceAccount;
    const NAME: &str = "default";
    const ACCOUNT: &str = "service-account-controller";

    /// It has only to exist.
    fn furnish(&self, _: &mut ServiceAccountDraft) {}
}

struct RootCertificate(Text);

impl Fixture for RootCertificate {
    type Shape = shape::ConfigMap;
    const NAME: &str = ROOT_CERTIFICATES;
    const ACCOUNT: &str = "root-ca-cert-publisher";

    fn furnish(&self, map: &mut ConfigMapDraft) {
        const DESCRIPTION: &str = "kubernetes.io/description";
        if map.view().metadata().annotations().text(DESCRIPTION).is_none_or(str::is_empty) {
            let purpose = "The authority to trust when reaching the API server from inside the cluster.";
            map.metadata().annotations().insert(DESCRIPTION, purpose);
        }
        map.data().clear();
        map.data().insert("ca.crt", &self.0);
    }
}

fn plan<F: Fixture>(fixture: &F, namespace: &str, existing: Option<Stored<F::Shape>>) -> Option<Action> {
    let Some(existing) = existing.map(|existing| existing.decode()) else {
        let mut object = Draft::<F::Shape>::new();
        let metadata = object.cast::<PartialObjectMetadata>().metadata();
        metadata.namespace().set(namespace);
        metadata.name().set(F::NAME);
        fixture.furnish(&mut object);
        return Some(Action::create(object));
    };
    let mut object = existing.clone();
    fixture.furnish(&mut object);
    (object != existing).then(|| Action::update(object))
}

struct Furnisher<F: Fixture> {
    fixture: F,
    namespaces: Objects<shape::Namespace>,
    objects: Objects<F::Shape>,
}

impl<F: Fixture> Furnisher<F> {
    fn new(registry: &Registry, fixture: F) -> Self {
        Self { fixture, namespaces: registry.objects(), objects: registry.objects() }
    }
}

impl<F: Fixture> Controller for Furnisher<F> {
    /// A namespace.
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::controller(F::ACCOUNT)
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.namespaces.collection(), self.objects.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.namespaces.all().iter().map(|namespace| namespace.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some(object) = change.sides().next() else { return };
        if object.collection() == self.namespaces.collection() {
            queue.add(object.name().into());
        } else if object.name() == F::NAME {
            queue.add(object.namespace().into());
        }
    }

    fn plan(&mut self, namespace: &Text, _: Timestamp) -> Plan {
        let is_active = self.namespaces.get("", namespace).is_some_and(|namespace| !namespace.is_being_deleted());
        let action = is_active.then(|| plan(&self.fixture, namespace, self.objects.get(namespace, F::NAME)));
        action.flatten().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{steps, written};

    #[test]
    fn an_account_is_made_and_then_left_to_its_users() {
        let steps = |existing| steps(&plan(&DefaultAccount, "a", existing).into_iter().collect());
        assert_eq!(steps(None), ["create ServiceAccount default"]);
        assert_eq!(steps(Some(stored("automountServiceAccountToken: false"))), [""; 0]);
    }

    #[test]
    fn the_certificate_is_put_back_with_a_description() {
        let described = "metadata: {annotations: {kubernetes.io/description: theirs}}";
        for (existing, is_written) in [
            (None, true),
            (Some(format!("{described}\ndata: {{ca.crt: pem}}")), false),
            (Some(format!("{described}\ndata: {{ca.crt: other}}")), true),
            (Some(format!("{described}\ndata: {{ca.crt: pem, more: x}}")), true),
            (Some("data: {ca.crt: pem}".into()), true),
        ] {
            let action = plan(&RootCertificate("pem".into()), "a", existing.as_deref().map(stored));
            let plan = action.into_iter().collect();
            let shown = written::<shape::ConfigMap>(&plan)
                .map(|map| (format!("{:?}", map.data()), map.metadata().annotations().len()));
            assert_eq!(shown, is_written.then(|| (r#"{"ca.crt":"pem"}"#.into(), 1)), "{existing:?}");
        }
    }
}
