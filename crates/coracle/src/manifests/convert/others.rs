//! The kinds that need only a few fields moved or written out.

use coracle_object::{Map, Value, map};

use crate::manifests::Remark;
use crate::manifests::loose::{fill, get, get_mut, items, shift, take, text};

pub(super) fn ingress(ingress: &mut Value) -> Result<(), Remark> {
    let nest = |backend: &mut Value| {
        let is_named = !text(backend, "servicePort").is_empty();
        shift(backend, "serviceName", "service.name");
        shift(backend, "servicePort", if is_named { "service.port.name" } else { "service.port.number" });
    };
    get_mut(ingress, "spec.backend").into_iter().for_each(nest);
    shift(ingress, "spec.backend", "spec.defaultBackend");
    for path in items(ingress, "spec.rules").iter_mut().flat_map(|rule| items(rule, "http.paths")) {
        get_mut(path, "backend").into_iter().for_each(nest);
        fill(path, "pathType", "ImplementationSpecific");
    }
    Ok(())
}

/// An empty selector picked no pod, and now picks all. An upgraded cluster holds one for a label that no pod has.
pub(super) fn disruption_budget(budget: &mut Value) -> Result<(), Remark> {
    let is_empty = |terms: &Value| match terms {
        Value::Map(labels) => labels.is_empty(),
        Value::List(expressions) => expressions.is_empty(),
        other => other.is_null(),
    };
    if get(budget, "spec.selector")
        .and_then(Value::as_map)
        .is_some_and(|selector| selector.values().iter().all(is_empty))
    {
        let never = map! { "key": "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match", "operator": "Exists" };
        take(budget, "spec.selector");
        fill(budget, "spec.selector.matchExpressions", Value::from_iter([never]));
    }
    Ok(())
}

/// A subject named a version where its kind now gives its group, and the user `*` was everyone who had signed in.
pub(super) fn binding(binding: &mut Value) -> Result<(), Remark> {
    for subject in items(binding, "subjects") {
        take(subject, "apiVersion");
        if (text(subject, "kind"), text(subject, "name")) == ("User", "*") {
            subject.make_map().insert("kind", "Group");
            subject.make_map().insert("name", "system:authenticated");
        }
    }
    Ok(())
}

pub(super) fn runtime_class(class: &mut Value) -> Result<(), Remark> {
    shift(class, "spec.runtimeHandler", "handler");
    shift(class, "spec.overhead", "overhead");
    shift(class, "spec.scheduling", "scheduling");
    if get(class, "spec").and_then(Value::as_map).is_some_and(Map::is_empty) {
        take(class, "spec");
    }
    Ok(())
}

/// Zero shares meant the default, unless an annotation said that they were really zero.
pub(super) fn priority_level(level: &mut Value) -> Result<(), Remark> {
    const SHARES: &str = "spec.limited.nominalConcurrencyShares";
    shift(level, "spec.limited.assuredConcurrencyShares", SHARES);
    let means_zero = text(level, "apiVersion").ends_with("v1beta3")
        && match get_mut(level, "metadata.annotations") {
            Some(Value::Map(all)) => {
                all.remove("flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares").is_some()
            }
            _ => false,
        };
    if means_zero && get(level, "spec.limited").is_some() {
        fill(level, SHARES, 0);
    } else if let Some(shares @ Value::Int(0)) = get_mut(level, SHARES) {
        *shares = 30.into();
    }
    Ok(())
}

pub(super) fn webhooks(configuration: &mut Value) -> Result<(), Remark> {
    for (index, webhook) in items(configuration, "webhooks").iter_mut().enumerate() {
        if !matches!(text(webhook, "sideEffects"), "None" | "NoneOnDryRun") {
            let why = "v1 takes only None or NoneOnDryRun: state which is true of the webhook, and convert it again";
            return Err(Remark::error(&format!("webhooks[{index}].sideEffects"), why));
        }
        if items(webhook, "admissionReviewVersions").is_empty() {
            take(webhook, "admissionReviewVersions");
            fill(webhook, "admissionReviewVersions", Value::from_iter(["v1beta1"]));
        }
        fill(webhook, "failurePolicy", "Ignore");
        fill(webhook, "matchPolicy", "Exact");
        fill(webhook, "timeoutSeconds", 30);
    }
    Ok(())
}

pub(super) fn signing_request(request: &mut Value) -> Result<(), Remark> {
    if matches!(text(request, "spec.signerName"), "" | "kubernetes.io/legacy-unknown") {
        let why = "v1 needs a signer, such as kubernetes.io/kube-apiserver-client: state one, and convert it again";
        return Err(Remark::error("spec.signerName", why));
    }
    fill(request, "spec.usages", Value::from_iter(["digital signature", "key encipherment"]));
    Ok(())
}

/// The two keys of `topology` that anything reads have become fields.
pub(super) fn endpoint_slice(slice: &mut Value) -> Result<(), Remark> {
    for (index, endpoint) in items(slice, "endpoints").iter_mut().enumerate() {
        for (key, content) in take(endpoint, "topology").and_then(Value::into_map).unwrap_or_default().iter() {
            let field = match key.as_str() {
                "kubernetes.io/hostname" => "nodeName",
                "topology.kubernetes.io/zone" => "zone",
                _ => {
                    let why = "v1 has no place for it: remove it, and convert again";
                    return Err(Remark::error(&format!("endpoints[{index}].topology[{key}]"), why));
                }
            };
            fill(endpoint, field, content.clone());
        }
    }
    Ok(())
}
