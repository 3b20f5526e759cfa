//! `serviceaccounts/token`.

use async_trait::async_trait;
use coracle_api::authentication::v1::shape::TokenRequest;
use coracle_api::authentication::v1::{BoundObjectReference, TokenRequestDraft};
use coracle_api::core::v1::shape;
use coracle_api::{Shape, Trail, View};
use coracle_kinds::Problems;
use coracle_object::{Map, Qualified, Status, Text, ToText};

use super::Operation;
use crate::tokens::{Binding, Claims, Reference};
use crate::{Registry, Reply, Request, Stored};

const KIND: Qualified<'static> = Qualified { name: "TokenRequest", group: "authentication.k8s.io" };
const DEFAULT_SECONDS: i64 = 3600;
/// Admission asks for this odd lifetime in pods. Such a token really lasts a year, for programs that never reload it.
const PROJECTED_SECONDS: i64 = 3607;
const EXTENDED_SECONDS: i64 = 365 * 24 * 3600;

pub(super) struct IssueToken;

#[async_trait]
impl Operation for IssueToken {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let (mut body, now) = (TokenRequestDraft::from_map(body), registry.clock.now());
        body.spec().expiration_seconds().or(DEFAULT_SECONDS);
        registry.record_sender(request, body.as_map_mut());
        let account = registry.stored(request)?;
        validate(body.as_map_mut(), request.name)?;
        if !["", account.uid()].contains(&body.view().metadata().uid()) {
            return Err(Status::conflict(KIND, request.name, "the request has the UID of another service account"));
        }
        let (issuer, asked) = (&registry.settings.tokens.accounts, *body.view().spec().expiration_seconds());
        if let Some((most, asked)) = issuer.most_seconds.zip(asked).filter(|(most, asked)| asked > most) {
            request.warn(format_args!("requested expiration of {asked} seconds shortened to {most} seconds"));
            body.spec().expiration_seconds().set(most);
        }
        let spec = body.view().spec();
        let binding = spec.bound_object_ref().map(|target| bind(registry, request, target)).transpose()?;
        let (binding, seconds) = (binding.unwrap_or_default(), spec.expiration_seconds().unwrap_or_default());
        let audiences: Vec<Text> = match spec.audiences() {
            asked if asked.is_empty() => issuer.audiences.clone(),
            asked => asked.texts().map(Text::new).collect(),
        };
        let is_extended = issuer.extends_expiry
            && binding.pod.is_some()
            && seconds == PROJECTED_SECONDS
            && audiences.iter().all(|audience| issuer.audiences.contains(audience));
        let claims = Claims {
            id: uuid::Uuid::new_v4().to_smolstr(),
            issuer: issuer.name.clone(),
            audiences,
            issued_at: now.as_second(),
            expires_at: now.as_second() + if is_extended { EXTENDED_SECONDS } else { seconds },
            warn_after: is_extended.then(|| now.as_second() + seconds),
            namespace: request.namespace.into(),
            account: Reference::to(&account),
            binding,
        };
        body.metadata().name().set(account.name());
        body.metadata().uid().set(account.uid());
        body.metadata().creation_timestamp().set(now);
        body.status().token().set(issuer.sign(&claims.to_value())?);
        body.status().expiration_timestamp().set(coracle_clock::after(now, seconds));
        body.spec().audiences().set(claims.audiences);
        Ok(Reply::of::<TokenRequest>(body.into_map()))
    }
}

fn validate(body: &Map, account: &str) -> Result<(), Status> {
    let (trail, mut problems) = (Trail::default(), Problems::default());
    let body = View::<TokenRequest>::on_trail(body, &trail);
    problems.optional(body.metadata().name()).must(|name| name == account, "must be the service account's name");
    problems.optional(body.spec().expiration_seconds()).within(600..=1 << 32);
    if problems.is_empty() { Ok(()) } else { Err(Status::invalid(KIND, account, problems.as_slice())) }
}

fn bind(registry: &Registry, request: &Request<'_>, target: BoundObjectReference<'_>) -> Result<Binding, Status> {
    match (target.api_version().contains('/'), *target.kind()) {
        (false, "Pod") => {
            let pod = find::<shape::Pod>(registry, request.namespace, target)?;
            if pod.selectable("spec.serviceAccountName").as_deref() != Some(request.name) {
                return Err(Status::bad_request(format_args!("the pod does not run as {:?}", request.name)));
            }
            let node = pod.selectable("spec.nodeName").filter(|name| !name.is_empty()).map(|name| {
                let node = registry.objects::<shape::Node>().get("", &name);
                Reference { name, uid: node.map(|node| node.uid().into()).unwrap_or_default() }
            });
            Ok(Binding { pod: Some(Reference::to(&pod)), node, secret: None })
        }
        (false, "Node") => {
            let node = find::<shape::Node>(registry, "", target)?;
            Ok(Binding { node: Some(Reference::to(&node)), ..Binding::default() })
        }
        (false, "Secret") => {
            let secret = find::<shape::Secret>(registry, request.namespace, target)?;
            Ok(Binding { secret: Some(Reference::to(&secret)), ..Binding::default() })
        }
        _ => Err(Status::bad_request("a token can be bound only to a Pod, a Secret or a Node")),
    }
}

fn find<S: Shape>(registry: &Registry, namespace: &str, target: BoundObjectReference<'_>) -> Result<Stored<S>, Status> {
    let missing = || Status::not_found(registry.built_in.of::<S>().qualified_resource(), &target.name());
    let found = registry.objects::<S>().get(namespace, &target.name()).ok_or_else(missing)?;
    if ["", found.uid()].contains(&target.uid()) {
        return Ok(found);
    }
    let why = "its UID is not the one that the token was to be bound to, so it may have been made anew";
    Err(Status::conflict(Qualified { name: S::TYPE.kind, group: "" }, found.name(), why))
}
