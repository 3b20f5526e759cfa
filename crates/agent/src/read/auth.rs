//! `auth whoami` and `auth can-i`.

use http::Method;
use itertools::Itertools;

use crate::answer::{Answer, Doc, record};
use crate::error::Result;
use crate::link::{JSON, Kind, Link};
use crate::loose::{Loose, object};

pub(crate) async fn whoami(link: &Link<'_>) -> Result<Answer> {
    let user = link.user().await?;
    Ok(Answer::of(record! { "user": user.text("username"), "uid": user.text("uid"), "groups": user.find("groups") }))
}

#[derive(clap::Args)]
pub(crate) struct CanI {
    /// Such as get or delete
    #[arg(required_unless_present = "list")]
    verb: Option<String>,
    /// TYPE, TYPE/NAME, or a path such as /healthz
    #[arg(required_unless_present = "list")]
    target: Option<String>,
    /// Ask of this subresource, such as log
    #[arg(long, value_name = "NAME")]
    subresource: Option<String>,
    /// Ask of every namespace at once
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// List all that the cluster allows in the namespace
    #[arg(long, conflicts_with_all = ["verb", "subresource", "all_namespaces"])]
    list: bool,
}

impl CanI {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let review = async |kind: &str, spec: serde_json::Value| {
            let url = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
            let review = object!({ "apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec });
            link.send(Method::POST, &url, JSON, &review.into())
                .await
                .map(|reply| reply.unredacted.entries("status").clone())
        };
        let Some(target) = &self.target else {
            let status = review("SelfSubjectRulesReview", serde_json::json!({ "namespace": link.namespace })).await?;
            let rules = status.items("resourceRules").iter().chain(status.items("nonResourceRules")).map(|rule| {
                let [verbs, groups, names] =
                    ["verbs", "apiGroups", "resourceNames"].map(|key| rule.texts(key).join(" "));
                let on = rule.texts("resources").chain(rule.texts("nonResourceURLs")).join(" ");
                record! { "verbs": verbs, "on": on, "groups": groups, "names": names }
            });
            let incomplete = status.is_set("incomplete").then_some(true);
            return Ok(Answer::default().with("rules", Doc::table(rules)).and(record! { "incomplete": incomplete }));
        };
        let spec = if target.starts_with('/') {
            serde_json::json!({ "nonResourceAttributes": { "verb": self.verb, "path": target } })
        } else {
            let (word, name) = target.split_once('/').unwrap_or((target, ""));
            let everything = Kind { group: "*".into(), plural: "*".into(), is_namespaced: true, ..Kind::default() };
            let kind = if word == "*" { everything } else { link.kind(word).await? };
            let namespace = Some(&link.namespace).filter(|_| kind.is_namespaced && !self.all_namespaces);
            serde_json::json!({ "resourceAttributes": {
                "verb": self.verb, "group": kind.group, "resource": kind.plural, "subresource": self.subresource,
                "namespace": namespace, "name": name,
            } })
        };
        let status = review("SelfSubjectAccessReview", spec).await?;
        Ok(Answer::of(
            record! { "allowed": status.is_set("allowed"), "reason": status.text("reason"), "mode": link.access().mode() },
        ))
    }
}
