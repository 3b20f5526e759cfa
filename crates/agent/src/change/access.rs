//! The verbs that give access: roles and bindings, `auth reconcile`, `certificate` and `profile add`.

use std::time::Duration;

use coracle_object::{Map, Value};
use itertools::Itertools;
use serde_json::json;

use super::manifests::Files;
use super::{new_object, token};
use crate::access::profile::{Profile, Profiles};
use crate::access::{Access, Grant};
use crate::answer::{Answer, record};
use crate::call::Call;
use crate::disk;
use crate::error::{Code, Result, at_file, usage};
use crate::link::{Kind, Link, Targets};
use crate::loose::{Loose, object, slot};
use crate::plan::{Proposal, Step};

const RBAC: &str = "rbac.authorization.k8s.io";
const LONGEST_LOGIN: Duration = Duration::from_hours(365 * 24);

#[derive(clap::Args)]
pub(crate) struct Subjects {
    /// A user
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// A group
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// A ServiceAccount
    #[arg(long, value_name = "NAMESPACE:NAME")]
    serviceaccount: Vec<String>,
}

impl Subjects {
    pub(super) fn listed(&self) -> Result<Vec<Value>> {
        let people = [("User", &self.user), ("Group", &self.group)].into_iter();
        let people = people.flat_map(|(kind, names)| {
            names.iter().map(move |name| Ok(object!({ "apiGroup": RBAC, "kind": kind, "name": name })))
        });
        let accounts = self.serviceaccount.iter().map(|word| {
            let (namespace, name) =
                word.split_once(':').ok_or_else(|| usage("--serviceaccount takes NAMESPACE:NAME"))?;
            Ok(object!({ "kind": "ServiceAccount", "namespace": namespace, "name": name }))
        });
        people.chain(accounts).map_ok(Value::from).collect()
    }
}

pub(super) fn add_missing(object: &mut Map, list: &str, wanted: &[Value]) {
    let plain = |item: &Value| {
        Map::from_iter(
            item.root().iter().filter(|(key, _)| *key != "apiGroup").map(|(key, it)| (key.clone(), it.clone())),
        )
    };
    let had = std::collections::HashSet::<_>::from_iter(
        object.items(list).iter().map(|item| Value::from(plain(item)).to_string()),
    );
    let missing =
        Vec::from_iter(wanted.iter().filter(|item| !had.contains(&Value::from(plain(item)).to_string())).cloned());
    if !missing.is_empty() {
        object.slot(list).make_list().extend(missing);
    }
}

/// Adds the rules and subjects that are missing, and removes none.
pub(crate) async fn reconcile(link: &Link<'_>, files: &Files) -> Result<Proposal> {
    let step = |kind: &Kind, wanted: Map, live: Option<Map>| {
        let Some(live) = live.filter(|_| kind.group == RBAC) else {
            return Ok((kind.group == RBAC).then(|| Step::create(kind, wanted)));
        };
        let add = |object: &mut Map| {
            if ["roleRef.kind", "roleRef.name"].iter().any(|path| object.find(path) != wanted.find(path)) {
                return Err(
                    Code::ResourceConflict.says("it binds another role, which cannot be changed: delete it first")
                );
            }
            ["rules", "subjects"].iter().for_each(|list| add_missing(object, list, wanted.items(list)));
            let rest = object!({
                "metadata": { "labels": wanted.find("metadata.labels"), "annotations": wanted.find("metadata.annotations") },
                "aggregationRule": wanted.find("aggregationRule"),
            });
            *object = coracle_merge::merge_patch(object, &rest);
            Ok(())
        };
        Step::edit(kind, &live, add).map(Some)
    };
    files.steps(link, step).await
}

#[derive(clap::Subcommand)]
pub(crate) enum Certificate {
    /// Approve signing requests. A person must approve the plan
    Approve {
        /// The requests
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Deny signing requests
    Deny {
        /// The requests
        #[arg(required = true)]
        names: Vec<String>,
    },
}

impl Certificate {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let (names, verdict) = match self {
            Self::Approve { names } => (names, "Approved"),
            Self::Deny { names } => (names, "Denied"),
        };
        let decide = |request: &mut Map| {
            if request.condition(verdict).is_empty() {
                let condition = object!({ "type": verdict, "status": "True", "reason": format!("Agent{verdict}") });
                slot(request, "status.conditions").make_list().push(condition.into());
            }
            Ok(())
        };
        let mut steps = Vec::new();
        for name in names {
            let (kind, request) = Targets::named(name, "certificatesigningrequests").one_unredacted(link).await?;
            steps.push(Step::edit(&kind, &request, decide)?.through("approval"));
        }
        Ok(steps.into())
    }
}

#[derive(clap::Args)]
pub(crate) struct AddProfile {
    /// The new profile's name
    name: String,
    /// What it may do
    #[arg(long, value_name = "GRANT", value_delimiter = ',')]
    grant: Vec<Grant>,
    /// Where it may do that [default: the present namespace]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// How long its token lasts, from 10m to 365d
    #[arg(long, default_value = "7d", value_parser = coracle_client::duration::positive)]
    duration: Duration,
    /// Make no ServiceAccount, and only write a profile for the present login, which nothing but this tool holds to it
    #[arg(long, conflicts_with = "duration")]
    pub(crate) same_login: bool,
}

impl AddProfile {
    fn profile(&self) -> Result<Profile> {
        if self.name.is_empty()
            || !self.name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        {
            return Err(usage("a profile's name has lower-case letters, digits and hyphens"));
        }
        if Profiles::read()?.is_some_and(|file| file.profiles.contains_key(&self.name)) {
            return Err(Code::ResourceConflict
                .says("there is a profile of that name: edit the file")
                .fixed_by("config path"));
        }
        Ok(Profile {
            allow: self.grant.iter().copied().collect(),
            namespaces: self.namespaces.clone(),
            ..Profile::default()
        })
    }

    pub(crate) fn write(&self, call: &Call) -> Result<Answer> {
        call.require_terminal("giving grants")?;
        let (profile, present) = (self.profile()?, crate::access::profile::resolve(&call.flags)?.1);
        let context = present.context.clone().or(crate::access::login::kubeconfig(&present)?.current_context);
        let kubeconfig =
            present.kubeconfig.map(|file| std::path::absolute(&file).map_err(at_file(&file))).transpose()?;
        Profiles::add(&self.name, Profile { kubeconfig, context, ..profile })?;
        Ok(Answer::of(record! { "added": &self.name }).next(["profile list".into()]))
    }

    /// A ServiceAccount that RBAC holds to the same grants, and a profile that logs in as it.
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        if self.duration > LONGEST_LOGIN {
            return Err(usage("a profile's token lasts at most 365d"));
        }
        let mut profile = self.profile()?;
        if profile.namespaces.is_empty() {
            profile.namespaces.push(link.namespace.clone());
        }
        let (name, home) = (format!("coracle-agent-{}", self.name), profile.namespaces[0].clone());
        let placed = |namespace: &str, content: serde_json::Value| {
            let mut object = object!(content);
            *slot(&mut object, "metadata.namespace") = namespace.into();
            object
        };
        let account = new_object(link, "serviceaccounts", &name, placed(&home, json!({}))).await?;
        let mut steps = vec![account.clone()];
        let rules = self.rules(link).await?;
        for namespace in &profile.namespaces {
            let binding = json!({
                "roleRef": { "apiGroup": RBAC, "kind": "Role", "name": name },
                "subjects": [{ "kind": "ServiceAccount", "namespace": home, "name": name }],
            });
            steps.push(
                new_object(link, &format!("roles.{RBAC}"), &name, placed(namespace, json!({ "rules": rules }))).await?,
            );
            steps.push(new_object(link, &format!("rolebindings.{RBAC}"), &name, placed(namespace, binding)).await?);
        }
        let grants = Access { grants: profile.allow.clone(), ..Access::default() }.mode();
        let risks = vec![format!("the profile {} would be added, with the grants: {grants}", self.name)];
        let file = disk::config()?.join(format!("{}.kubeconfig", self.name));
        profile.kubeconfig = Some(file.clone());
        let action = token::action(self.duration, &[], file, Some((self.name.clone(), profile)))?;
        steps.push(Step::anew(&account.target.kind, account.body().unwrap_or(Map::empty()), action));
        Ok(Proposal { risks, ..steps.into() })
    }

    async fn rules(&self, link: &Link<'_>) -> Result<Vec<serde_json::Value>> {
        let has = |grant| self.grant.contains(&grant);
        let sets =
            [(true, "get list watch"), (has(Grant::Write), "create update patch"), (has(Grant::Delete), "delete")];
        let verbs =
            Vec::from_iter(sets.iter().filter(|(is_given, _)| *is_given).flat_map(|(_, verbs)| verbs.split(' ')));
        let mut kinds = link.kinds(true).await?;
        kinds.retain(|kind| kind.is_namespaced && kind.can("list"));
        kinds.retain(|kind| {
            (kind.plural != "secrets" || has(Grant::RevealSecret)) && (kind.group != RBAC || has(Grant::Escalate))
        });
        let groups =
            kinds.iter().into_group_map_by(|kind| kind.group.as_str()).into_iter().sorted_by_key(|(group, _)| *group);
        let whole = groups.map(|(group, kinds)| json!({ "apiGroups": [group], "resources": kinds.iter().map(|it| &it.plural).collect_vec(), "verbs": verbs }));
        let parts = [
            (true, "", "pods/log", "get"),
            (has(Grant::Write), "apps", "deployments/scale statefulsets/scale replicasets/scale", "get patch"),
            (has(Grant::Delete), "", "pods/eviction", "create"),
            (has(Grant::Exec) || has(Grant::Copy), "", "pods/exec", "get create"),
            (has(Grant::Exec), "", "pods/attach pods/ephemeralcontainers", "get create patch"),
            (has(Grant::Forward), "", "pods/portforward", "get create"),
            (has(Grant::MintToken), "", "serviceaccounts/token", "create"),
        ];
        let parts = parts.into_iter().filter(|(is_given, ..)| *is_given).map(|(_, group, resources, verbs)| {
            json!({ "apiGroups": [group], "resources": resources.split(' ').collect_vec(), "verbs": verbs.split(' ').collect_vec() })
        });
        Ok(whole.chain(parts).collect())
    }
}
