//! A CertificateSigningRequest's life: kubelets' are approved, approved ones are signed, and all are deleted in time.

mod approval;
mod authority;
mod cleaning;
mod request;
mod serving;
mod signing;
#[cfg(test)]
mod testing;

pub use approval::{certificate_approval, serving_certificate_approval};
pub use authority::Authority;
pub use cleaning::certificate_cleaning;
use coracle_api::certificates::v1::{CertificateSigningRequestDraft, shape::CertificateSigningRequest};
use coracle_control::{Controller, Identity, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Stored};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;
pub use signing::certificate_signing;

fn identity() -> Identity {
    Identity::controller("certificate-controller")
}

/// Plans for each request by itself.
struct EachRequest<P> {
    requests: Objects<CertificateSigningRequest>,
    plan: P,
}

impl<P: FnMut(&Stored<CertificateSigningRequest>, Timestamp) -> Plan + Send + 'static> Controller for EachRequest<P> {
    type Key = Text;

    fn identity(&self) -> Identity {
        identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.requests.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.requests.all().iter().map(|request| request.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        queue.extend(change.sides().map(|request| request.name().into()));
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        self.requests.get("", name).map(|request| (self.plan)(&request, now)).unwrap_or_default()
    }
}

/// The server fills in its times.
fn add_condition(request: &mut CertificateSigningRequestDraft, type_: &str, reason: &str, message: &str) {
    let condition = request.status().conditions().append();
    condition.type_().set(type_);
    condition.status().set("True");
    condition.reason().set(reason);
    condition.message().set(message);
}
