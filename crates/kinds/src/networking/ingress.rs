use coracle_api::networking::v1::{HTTPIngressPath, Ingress, IngressBackend, IngressDraft, IngressSpec, shape};
use coracle_merge::Scope;
use coracle_object::names::{self, Flaw};

use super::reference::validate_reference;
use crate::shared::domain::host_pattern;
use crate::shared::load_balancer::{ingress_points, not_an_address};
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::network::{legacy_ip, port_name, port_number, warn_ip};
use crate::table::{ABRIDGED_ITEMS, Column, abridged, joined, or_none};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update, Warnings};

/// What named a class before there was a field for it.
pub const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub(super) struct Ingresses;

impl Strategy for Ingresses {
    type Shape = shape::Ingress;

    const RESOURCE: Resource =
        Resource { short_names: &["ing"], scope: Scope::Except(&["status"]), ..Resource::namespaced("ingresses") };

    fn prepare_create(&self, ingress: &mut IngressDraft, _: &Context<'_>) {
        ingress.status().reset();
        ingress.metadata().generation().set(1);
    }

    fn prepare_update(&self, ingress: &mut IngressDraft, old: Ingress<'_>, _: &Context<'_>) {
        ingress.status().assign(old.status());
        next_generation_if(ingress.view().spec() != old.spec(), ingress.metadata());
    }

    fn validate(&self, ingress: Ingress<'_>, problems: &mut Problems) {
        validate_metadata(ingress.metadata(), names::dns_subdomain, problems);
        validate_spec(ingress.spec(), problems);
        if let Some(class) = *ingress.spec().ingress_class_name() {
            // Upstream leaves `metadata` out of this path.
            let place = ingress.place().child("annotations").dotted_key(CLASS_ANNOTATION);
            let annotation = place.holding(ingress.metadata().annotations().text(CLASS_ANNOTATION));
            problems
                .optional(annotation)
                .must(|annotated| annotated == class, "must be the same as `ingressClassName`");
        }
    }

    fn validate_update(&self, ingress: Ingress<'_>, _: Ingress<'_>, problems: &mut Problems) {
        validate_metadata(ingress.metadata(), names::dns_subdomain, problems);
        validate_spec(ingress.spec(), problems);
    }

    fn warn(&self, ingress: Ingress<'_>, old: Option<Ingress<'_>>, warnings: &mut Warnings) {
        let is_annotated = ingress.metadata().annotations().contains_key(CLASS_ANNOTATION);
        if old.is_none() && is_annotated && ingress.spec().ingress_class_name().is_none() {
            warnings.say(format_args!("annotation {CLASS_ANNOTATION:?} is deprecated: set spec.ingressClassName"));
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let class = |ingress: Ingress<'_>| or_none(ingress.spec().ingress_class_name().unwrap_or_default());
        let address = |ingress: Ingress<'_>| joined(ingress_points(ingress.status().load_balancer().cast()));
        let ports = |ingress: Ingress<'_>| if ingress.spec().tls().is_empty() { "80" } else { "80, 443" }.to_owned();
        vec![
            Column::name(),
            Column::text("Class", "Its ingress class.", class),
            Column::text("Hosts", "The first few hosts that it has rules for.", hosts),
            Column::text("Address", "Where it can be reached.", address),
            Column::text("Ports", "The ports that it listens on.", ports),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn validate_spec(spec: IngressSpec<'_>, problems: &mut Problems) {
    match *spec.default_backend() {
        Some(backend) => validate_backend(backend, problems),
        None if spec.rules().is_empty() => problems.invalid(spec.place(), "must have `defaultBackend` or `rules`"),
        None => {}
    }
    for rule in spec.rules().iter() {
        problems.optional(rule.host()).check(not_an_address).check(host_pattern);
        if let Some(http) = *rule.http() {
            problems.require(http.paths()).each(validate_path);
        }
    }
    for tls in spec.tls().iter() {
        for host in tls.hosts().iter() {
            problems.always(host).check(host_pattern);
        }
        problems.optional(tls.secret_name()).check(names::dns_subdomain);
    }
    problems.optional(spec.ingress_class_name()).check(names::dns_subdomain);
}

fn validate_path(route: HTTPIngressPath<'_>, problems: &mut Problems) {
    let Some(path_type) = problems.require(route.path_type()).get() else { return };
    match *path_type {
        "Exact" | "Prefix" => drop(problems.always(route.path()).check(absolute).check(normalized)),
        "ImplementationSpecific" => drop(problems.optional(route.path()).check(absolute)),
        _ => problems.unsupported(path_type, &["Exact", "ImplementationSpecific", "Prefix"]),
    }
    validate_backend(route.backend(), problems);
}

fn absolute(path: &str) -> Result<(), Flaw> {
    names::ensure(path.starts_with('/'), "must be an absolute path")
}

/// A path that proxies would all read alike.
fn normalized(path: &str) -> Result<(), Flaw> {
    names::ensure(!path.contains("//"), "may not have an empty segment")?;
    names::ensure(!path.contains("%2f") && !path.contains("%2F"), "may not have an escaped slash")?;
    names::ensure(
        !path.split('/').skip(1).any(|segment| matches!(segment, "." | "..")),
        "may not have '.' or '..' as a segment",
    )
}

fn validate_backend(backend: IngressBackend<'_>, problems: &mut Problems) {
    let service = match (*backend.service(), *backend.resource()) {
        (Some(service), None) => service,
        (None, Some(resource)) => return validate_reference(resource, problems),
        _ => return problems.invalid(backend.place(), "must have exactly one of `service` and `resource`"),
    };
    problems.require(service.name()).check(names::dns_1035_label);
    let (name, number) = (service.port().name(), service.port().number());
    match (*name, *number) {
        ("", 0) => problems.required(backend, "the service's port needs a name or a number"),
        ("", _) => drop(problems.always(number).check(port_number)),
        (_, 0) => drop(problems.always(name).check(port_name)),
        _ => problems.invalid(backend.place(), "the service's port may not have both a name and a number"),
    }
}

/// Upstream counts every rule as left out, with a host or not, once any follows the last host that is shown.
fn hosts(ingress: Ingress<'_>) -> String {
    let mut rules = ingress.spec().rules().iter();
    let hosts = rules.by_ref().map(|rule| *rule.host()).filter(|host| !host.is_empty());
    let shown: Vec<_> = hosts.take(ABRIDGED_ITEMS).collect();
    let count = if rules.next().is_some() { ingress.spec().rules().len() } else { shown.len() };
    if shown.is_empty() { "*".to_owned() } else { abridged(shown, count) }
}

struct Status;

impl Update<shape::Ingress> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, ingress: &mut IngressDraft, old: Ingress<'_>, _: &Context<'_>) {
        ingress.spec().assign(old.spec());
    }

    fn validate(&self, ingress: Ingress<'_>, _: Ingress<'_>, problems: &mut Problems) {
        validate_finalizers(ingress.metadata(), problems);
        for point in ingress.status().load_balancer().ingress().iter() {
            problems.optional(point.ip()).check(legacy_ip);
            problems.optional(point.hostname()).check(names::dns_subdomain).check(not_an_address);
        }
    }

    fn warn(&self, ingress: Ingress<'_>, _: Ingress<'_>, warnings: &mut Warnings) {
        ingress.status().load_balancer().ingress().iter().for_each(|point| warn_ip(point.ip(), warnings));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    const BACKEND: &str = "{service: {name: s, port: {number: 80}}}";

    fn falling_back(fields: &str) -> String {
        format!("spec: {{defaultBackend: {BACKEND}, {fields}}}\n")
    }

    #[test]
    fn hosts_are_names_that_may_begin_with_a_wildcard() {
        Trial::of(Ingresses).judges(&[
            ("spec: {rules: [{host: '*.a.b'}, {}], tls: [{hosts: [1.2.3.4]}]}", &[]),
            ("", &["Invalid spec"]),
            (
                "spec: {rules: [{host: 1.2.3.4, http: {}}]}",
                &["Invalid spec.rules[0].host", "Required spec.rules[0].http.paths"],
            ),
            (
                &falling_back("tls: [{hosts: ['a.*'], secretName: A}], ingressClassName: ''"),
                &["Invalid spec.ingressClassName", "Invalid spec.tls[0].hosts[0]", "Invalid spec.tls[0].secretName"],
            ),
        ]);
    }

    #[test]
    fn a_path_is_normalized_unless_the_controller_interprets_it() {
        let judge = |route: &str| {
            let text = format!("spec: {{rules: [{{http: {{paths: [{{backend: {BACKEND}, {route}}}]}}}}]}}");
            Trial::of(Ingresses).create(&text).problems.join(",").replace("spec.rules[0].http.paths[0].", "")
        };
        for path in ["''", "a", "/a//b", "/./a", "/a/..", "/a%2Fb"] {
            assert_eq!(judge(&format!("pathType: Prefix, path: {path}")), "Invalid path", "{path}");
            let problems = if path == "a" { "Invalid path" } else { "" };
            assert_eq!(judge(&format!("pathType: ImplementationSpecific, path: {path}")), problems, "{path}");
        }
        let routes = ["pathType: Exact, path: /a/..b/", "path: a", "pathType: ''"];
        assert_eq!(routes.map(judge), ["", "Required pathType", "NotSupported pathType"]);
    }

    #[test]
    fn a_backend_is_one_port_of_a_service_or_a_resource() {
        for (backend, problems) in [
            ("resource: {kind: K, name: a}", ""),
            ("resource: {name: a/b}", "Invalid _.resource.name,Required _.resource.kind"),
            ("", "Invalid _"),
            ("resource: {}, service: {}", "Invalid _"),
            ("service: {}", "Required _,Required _.service.name"),
            ("service: {name: 1a, port: {name: '80'}}", "Invalid _.service.name,Invalid _.service.port.name"),
            ("service: {name: a, port: {number: -1}}", "Invalid _.service.port.number"),
            ("service: {name: a, port: {name: a, number: 1}}", "Invalid _"),
        ] {
            let created = Trial::of(Ingresses).create(&format!("spec: {{defaultBackend: {{{backend}}}}}"));
            assert_eq!(created.problems.join(",").replace("spec.defaultBackend", "_"), problems);
        }
    }

    #[test]
    fn the_class_annotation_matters_only_when_it_is_created() {
        let trial = Trial::of(Ingresses);
        let annotated =
            |fields| falling_back(fields) + &format!("metadata: {{annotations: {{{CLASS_ANNOTATION}: a}}}}");
        let (alone, other) = (annotated(""), annotated("ingressClassName: b"));
        trial.judges(&[
            (&annotated("ingressClassName: a"), &[]),
            (&other, &[&format!("Invalid annotations.{CLASS_ANNOTATION}")]),
        ]);
        trial.judges_updates(&alone, &[(&other, &[])]);
        assert_eq!([trial.create(&alone).warnings.len(), trial.update(&alone, &alone).warnings.len()], [1, 0]);
    }

    #[test]
    fn its_status_has_addresses_and_names() {
        let status = "status: {loadBalancer: {ingress: [{ip: a, hostname: 1.2.3.4}, {ip: 1.2.3.04}]}}";
        let updated = Trial::of(Ingresses).update_subresource("status", "", status);
        let problems = ["hostname", "ip"].map(|field| format!("Invalid status.loadBalancer.ingress[0].{field}"));
        assert_eq!((updated.problems, updated.warnings.len()), (problems.to_vec(), 1));
    }

    #[test]
    fn its_row_shows_three_hosts() {
        let trial = Trial::of(Ingresses);
        assert_eq!(trial.row("spec: {rules: [{}]}"), "a | <none> | * |  | 80 | <unknown>");
        let text = "{spec: {tls: [{}], rules: [{host: a}, {}, {host: b}, {host: c}, {}]}, \
                    status: {loadBalancer: {ingress: [{hostname: h}, {ip: 1.1.1.1}]}}}";
        assert_eq!(trial.row(text), "a | <none> | a,b,c + 2 more... | 1.1.1.1,h | 80, 443 | <unknown>");
    }
}
