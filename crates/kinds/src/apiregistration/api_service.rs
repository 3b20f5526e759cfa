use coracle_api::apiregistration::v1::{APIService, APIServiceDraft, APIServiceSpec, shape};
use coracle_merge::Scope;
use coracle_object::names;

use crate::shared::metadata::keep_metadata;
use crate::shared::network::port_number;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

pub(super) struct ApiServices;

impl Strategy for ApiServices {
    type Shape = shape::APIService;

    const RESOURCE: Resource = Resource {
        categories: &["api-extensions"],
        scope: Scope::Except(&["status"]),
        requires_version: true,
        ..Resource::cluster_wide("apiservices")
    };

    fn default(&self, api: &mut APIServiceDraft) {
        api.spec().service().if_set(|service| service.port().or(443));
    }

    fn prepare_create(&self, api: &mut APIServiceDraft, context: &Context<'_>) {
        api.status().reset();
        if api.view().spec().service().is_none() {
            let available = api.status().conditions().append();
            available.type_().set("Available");
            available.status().set("True");
            available.last_transition_time().set(context.now);
            available.reason().set("Local");
            available.message().set("Local APIServices are always available");
        }
    }

    fn prepare_update(&self, api: &mut APIServiceDraft, old: APIService<'_>, _: &Context<'_>) {
        api.status().assign(old.status());
    }

    fn validate(&self, api: APIService<'_>, problems: &mut Problems) {
        let spec = api.spec();
        let wanted = format!("{}.{}", spec.version(), spec.group());
        for name in [api.metadata().generate_name(), api.metadata().name()] {
            problems
                .optional(name)
                .must(|name| name == wanted, format_args!("must be its version and group: {wanted:?}"));
        }
        if spec.group().is_empty() && spec.version() != "v1" {
            problems.required(spec.group(), "only the core group, in v1, has no name");
        }
        problems.optional(spec.group()).check(names::dns_subdomain);
        problems.always(spec.version()).check(names::dns_1035_label);
        problems.always(spec.group_priority_minimum()).within(1..=20_000);
        problems.always(spec.version_priority()).within(1..=1000);
        validate_backend(spec, problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let service = |api: APIService<'_>| match *api.spec().service() {
            Some(service) => format!("{}/{}", service.namespace(), service.name()),
            None => "Local".to_owned(),
        };
        let availability = |api: APIService<'_>| {
            let available = api.status().conditions().iter().find(|condition| condition.type_() == "Available");
            match available.map_or(("Unknown", ""), |available| (*available.status(), *available.reason())) {
                (status @ "True", _) | (status, "") => status.to_owned(),
                (status, reason) => format!("{status} ({reason})"),
            }
        };
        vec![
            Column::name(),
            Column::text("Service", "What serves this API.", service),
            Column::text("Available", "Whether it answers.", availability),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn validate_backend(spec: APIServiceSpec<'_>, problems: &mut Problems) {
    let (has_bundle, skips_check) = (!spec.ca_bundle().is_empty(), spec.insecure_skip_tls_verify());
    let Some(service) = *spec.service() else {
        if has_bundle {
            problems.invalid(spec.ca_bundle(), "is only for an API that a Service serves");
        }
        problems.always(skips_check).must(|skips| !skips, "is only for an API that a Service serves");
        return;
    };
    problems.require(service.namespace());
    problems.require(service.name());
    problems.optional(service.port()).check(port_number);
    problems.always(skips_check).must(|skips| !(skips && has_bundle), "may not be true if there is a caBundle");
}

struct Status;

impl Update<shape::APIService> for Status {
    const SCOPE: Scope = Scope::Except(&["metadata", "spec"]);

    fn prepare(&self, api: &mut APIServiceDraft, old: APIService<'_>, _: &Context<'_>) {
        api.spec().assign(old.spec());
        keep_metadata(api.metadata(), old.metadata());
    }

    fn validate(&self, api: APIService<'_>, _: APIService<'_>, problems: &mut Problems) {
        for condition in api.status().conditions().iter() {
            problems.always(condition.status()).one_of(&["True", "False", "Unknown"]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn with(changes: &str) -> String {
        let base = "group: g, version: v1, groupPriorityMinimum: 1, versionPriority: 1";
        format!("metadata: {{name: v1.g}}\nspec: {}", merged(base, changes))
    }

    #[test]
    fn it_is_named_after_what_it_serves() {
        Trial::of(ApiServices).judges(&[
            (&with(""), &[]),
            (&with("version: v2"), &["Invalid metadata.name"]),
            (&with("versionPriority: 1001"), &["Invalid spec.versionPriority"]),
            (&with("insecureSkipTLSVerify: true"), &["Invalid spec.insecureSkipTLSVerify"]),
            (&with("service: {name: s}"), &["Required spec.service.namespace"]),
        ]);
    }

    #[test]
    fn only_a_local_one_is_available_at_once() {
        let status = |changes| Trial::of(ApiServices).create(&with(changes)).at("status.conditions.0.status");
        assert_eq!([status(""), status("service: {name: s, namespace: a}")], [r#""True""#, "null"]);
    }
}
