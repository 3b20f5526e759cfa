use coracle_api::core::v1::{LoadBalancerIngress, Service, ServiceDraft, shape};
use coracle_merge::Scope;
use coracle_object::names;

use super::needs::is_load_balancer;
use super::validation::BALANCERS_ONLY;
use crate::shared::load_balancer::not_an_address;
use crate::shared::metadata::validate_finalizers;
use crate::shared::network::{legacy_ip, warn_ip};
use crate::{Context, Problems, Update, Warnings};

pub(super) struct Status;

impl Update<shape::Service> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, service: &mut ServiceDraft, old: Service<'_>, _: &Context<'_>) {
        service.spec().assign(old.spec());
    }

    fn validate(&self, service: Service<'_>, _: Service<'_>, problems: &mut Problems) {
        validate_finalizers(service.metadata(), problems);
        let ingresses = service.status().load_balancer().ingress();
        if is_load_balancer(service.spec()) {
            problems.optional(ingresses).each(validate_ingress);
        } else {
            problems.forbid(ingresses, BALANCERS_ONLY);
        }
    }

    fn warn(&self, service: Service<'_>, _: Service<'_>, warnings: &mut Warnings) {
        service.status().load_balancer().ingress().iter().for_each(|ingress| warn_ip(ingress.ip(), warnings));
    }
}

fn validate_ingress(ingress: LoadBalancerIngress<'_>, problems: &mut Problems) {
    if ingress.ip().is_empty() {
        problems.forbid(ingress.ip_mode(), "means nothing without `ip`");
    } else {
        problems.always(ingress.ip()).check(legacy_ip);
        problems.require(ingress.ip_mode()).one_of(&["Proxy", "VIP"]);
    }
    problems.optional(ingress.hostname()).check(names::dns_subdomain).check(not_an_address);
}

#[cfg(test)]
mod tests {
    use crate::core::service::Services;
    use crate::testing::Trial;

    const BALANCER: &str = "spec: {type: LoadBalancer}";

    fn reporting(ingress: &str) -> String {
        format!("{BALANCER}\nstatus: {{loadBalancer: {{ingress: [{ingress}]}}}}")
    }

    #[test]
    fn only_a_load_balancer_has_ingress_points() {
        let trial = Trial::of(Services);
        trial.judges_statuses("", &[(&reporting("{}"), &["Forbidden status.loadBalancer.ingress"])]);
        trial.judges_statuses(
            BALANCER,
            &[
                (&reporting("{ip: 192.0.2.1}, {hostname: a.example}"), &[]),
                (&reporting("{ip: x}"), &["Invalid status.loadBalancer.ingress[0].ip"]),
                (&reporting("{hostname: 192.0.2.1}"), &["Invalid status.loadBalancer.ingress[0].hostname"]),
                (&reporting("{ipMode: VIP}"), &["Forbidden status.loadBalancer.ingress[0].ipMode"]),
                (&reporting("{ip: 192.0.2.1, ipMode: X}"), &["NotSupported status.loadBalancer.ingress[0].ipMode"]),
            ],
        );
    }

    #[test]
    fn an_address_gets_a_mode_and_its_spelling_a_warning() {
        let updated = Trial::of(Services).update_subresource("status", BALANCER, &reporting("{ip: 192.0.2.01}"));
        assert_eq!(
            (updated.at("status.loadBalancer.ingress.0.ipMode"), updated.warnings.len()),
            (r#""VIP""#.into(), 1)
        );
    }
}
