//! Every pod runs as a service account that exists, and gets its token and pull secrets.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use coracle_api::core::v1::{
    ContainerDraft, Pod, PodDraft, PodSpec, PodSpecDraft, ProjectedVolumeSourceDraft, ServiceAccount, VolumeMountDraft,
    shape,
};
use coracle_kinds::MIRROR_ANNOTATION;
use coracle_object::{Map, Status, Text};
use coracle_policy::secrets;
use coracle_store::Topic;
use foldhash::HashSet;

use super::{Attempt, Plugin};
use crate::{Registry, Stored, generate_name};

/// The ConfigMap in every namespace by which pods know the API server.
pub const ROOT_CERTIFICATES: &str = "kube-root-ca.crt";

const DEFAULT: &str = "default";
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// How long a pod waits for its new namespace to get its default account. This is a request's patience, so it is
/// measured in the machine's time, which passes even while the cluster's is stopped.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The token, the cluster's CA and the namespace's name. All pods share this one value.
static TOKEN_FILES: LazyLock<ProjectedVolumeSourceDraft> = LazyLock::new(|| {
    let mut files = ProjectedVolumeSourceDraft::new();
    files.default_mode().set(0o644);

    let token = files.sources().append().service_account_token().edit();
    token.path().set("token");
    token.expiration_seconds().set(3607);

    let authority = files.sources().append().config_map().edit();
    authority.name().set(ROOT_CERTIFICATES);
    let certificate = authority.items().append();
    certificate.key().set("ca.crt");
    certificate.path().set("ca.crt");

    let namespace = files.sources().append().downward_api().edit().items().append();
    namespace.path().set("namespace");
    namespace.field_ref().edit().api_version().set("v1");
    namespace.field_ref().edit().field_path().set("metadata.namespace");
    files
});

pub(super) struct ServiceAccounts;

#[async_trait]
impl Plugin for ServiceAccounts {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.creates::<shape::Pod>() || attempt.updates_part::<shape::Pod>("ephemeralcontainers")
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        let (Some(pod), None) = (object.map(PodDraft::over), attempt.old) else { return Ok(()) };
        if is_mirror(pod.view()) {
            return check_mirror(pod.view().spec()).map_err(|why| attempt.refuse(pod.view(), why));
        }
        // The second field is the first's old name.
        pod.spec().service_account_name().or(DEFAULT);
        pod.spec().service_account().or(DEFAULT);
        let account = account_of(attempt, pod.as_map_mut()).await?;
        let (account, spec) = (account.view(), pod.spec());
        let wants_token = spec.view().automount_service_account_token().or(*account.automount_service_account_token());
        if wants_token != Some(false) {
            mount_token(spec);
        }
        spec.image_pull_secrets().or(account.image_pull_secrets());
        check_secrets(pod.view().spec(), account).map_err(|why| attempt.refuse(pod.view(), why))
    }

    /// A later plugin may have changed what `mutate` let through.
    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let Some(pod) = object else { return Ok(()) };
        let verdict = if attempt.old.is_none() && is_mirror(Pod::of(pod)) {
            check_mirror(Pod::of(pod).spec())
        } else {
            let account = account_of(attempt, pod).await?;
            let check = if attempt.old.is_some() { check_ephemeral_secrets } else { check_secrets };
            check(Pod::of(pod).spec(), account.view())
        };
        verdict.map_err(|why| attempt.forbid(object, why))
    }
}

async fn account_of(attempt: &Attempt<'_>, pod: &Map) -> Result<Stored<shape::ServiceAccount>, Status> {
    let (namespace, name) = (attempt.request.namespace, *Pod::of(pod).spec().service_account_name());
    let mut account = attempt.registry.objects().get(namespace, name);
    if account.is_none() && name == DEFAULT {
        account = tokio::time::timeout(PATIENCE, await_default(attempt.registry, namespace)).await.ok().flatten();
    }
    account.ok_or_else(|| {
        let why = format!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found");
        attempt.forbid(Some(pod), why)
    })
}

/// `None` if the store closes first.
async fn await_default(registry: &Registry, namespace: &str) -> Option<Stored<shape::ServiceAccount>> {
    let (accounts, store) = (registry.objects(), registry.store());
    let mut changes = store.watch(accounts.collection(), Topic::Namespace(namespace.into()), store.revision()).ok()?;
    loop {
        if let Some(account) = accounts.get(namespace, DEFAULT) {
            return Some(account);
        }
        changes.next().await.ok()?;
    }
}

/// Mounts the token in each container that has nothing else at its path.
fn mount_token(spec: &mut PodSpecDraft) {
    let given =
        spec.view().volumes().iter().map(|volume| *volume.name()).find(|name| name.starts_with(TOKEN_VOLUME_PREFIX));
    let (is_given, name) = (given.is_some(), given.map_or_else(|| generate_name(TOKEN_VOLUME_PREFIX), Text::new));
    let mount = VolumeMountDraft::build(|mount| {
        mount.name().set(&name);
        mount.read_only().set(true);
        mount.mount_path().set(Text::new_static(TOKEN_PATH));
    });
    let mut is_mounted = false;
    let mut mount_in = |container: &mut ContainerDraft| {
        if !container.view().volume_mounts().iter().any(|own| own.mount_path() == TOKEN_PATH) {
            container.volume_mounts().push(mount.clone());
            is_mounted = true;
        }
    };
    spec.init_containers().iter_mut().for_each(&mut mount_in);
    spec.containers().iter_mut().for_each(&mut mount_in);
    if is_mounted && !is_given {
        let volume = spec.volumes().append();
        volume.name().set(name);
        volume.projected().set(TOKEN_FILES.clone());
    }
}

fn is_mirror(pod: Pod<'_>) -> bool {
    pod.metadata().annotations().contains_key(MIRROR_ANNOTATION)
}

/// A node makes its own mirror pods, and may read what its pods refer to.
fn check_mirror(spec: PodSpec<'_>) -> Result<(), String> {
    let mut projections = spec.volumes().iter().flat_map(|volume| volume.projected().or_blank().sources().iter());
    let referred = if !spec.service_account_name().is_empty() {
        "service accounts"
    } else if secrets::of_pod(spec).next().is_some() {
        "secrets"
    } else if projections.any(|source| source.service_account_token().is_some()) {
        "service account tokens"
    } else {
        return Ok(());
    };
    Err(format!("a mirror pod may not reference {referred}"))
}

fn check_secrets(spec: PodSpec<'_>, account: ServiceAccount<'_>) -> Result<(), String> {
    if !limits_secrets(account) {
        return Ok(());
    }
    let mounted = spec.volumes().iter().filter_map(|volume| Some(*volume.secret().get()?.secret_name()));
    let containers = spec.init_containers().iter().chain(spec.containers().iter());
    require_listed(mounted.chain(containers.flat_map(secrets::of_container)), mountable(account), account)?;
    let listed = account.image_pull_secrets().iter().map(|secret| *secret.name()).collect();
    require_listed(spec.image_pull_secrets().iter().map(|secret| *secret.name()), listed, account)
}

fn check_ephemeral_secrets(spec: PodSpec<'_>, account: ServiceAccount<'_>) -> Result<(), String> {
    let used = spec.ephemeral_containers().iter().flat_map(|container| secrets::of_container(container.cast()));
    if limits_secrets(account) { require_listed(used, mountable(account), account) } else { Ok(()) }
}

fn limits_secrets(account: ServiceAccount<'_>) -> bool {
    let stated = account.metadata().annotations().text("kubernetes.io/enforce-mountable-secrets");
    matches!(stated, Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
}

fn mountable(account: ServiceAccount<'_>) -> HashSet<&str> {
    account.secrets().iter().map(|secret| *secret.name()).collect()
}

fn require_listed<'a>(
    mut used: impl Iterator<Item = &'a str>,
    listed: HashSet<&str>,
    account: ServiceAccount<'_>,
) -> Result<(), String> {
    let Some(secret) = used.find(|name| !listed.contains(name)) else { return Ok(()) };
    Err(format!("the secret {secret:?} is not allowed: service account {} does not list it", account.metadata().name()))
}
