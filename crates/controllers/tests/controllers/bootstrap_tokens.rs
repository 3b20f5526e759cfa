use std::sync::Arc;

use coracle_api::core::v1::shape::{ConfigMap, Secret};
use coracle_registry::{Settings, Tokens};

use crate::World;

const TOKEN: &str = "abcdef.0123456789abcdef";

async fn taking_them() -> World {
    let tokens = Arc::new(Tokens { takes_bootstrap_tokens: true, ..Tokens::default() });
    World::with(Settings { tokens, ..Settings::default() }).await
}

/// `changes` replace entries of a good one, which has 100 seconds left.
async fn add_token(world: &World, changes: &[(&str, &str)]) {
    let mut data = std::collections::BTreeMap::from([
        ("token-id", "abcdef"),
        ("token-secret", "0123456789abcdef"),
        ("expiration", "2023-11-14T22:15:00Z"),
        ("usage-bootstrap-authentication", "true"),
        ("usage-bootstrap-signing", "true"),
    ]);
    data.extend(changes.iter().copied());
    let metadata = "{namespace: kube-system, name: bootstrap-token-abcdef}";
    world
        .create::<Secret>(&format!(
            "{{metadata: {metadata}, type: bootstrap.kubernetes.io/token, stringData: {data:?}}}"
        ))
        .await;
}

async fn holder(world: &World) -> Option<String> {
    let user = world.registry.authenticate(TOKEN.as_bytes()).await.ok()?.user;
    Some(format!("{} {}", user.name, user.groups.join(" ")))
}

#[tokio::test]
async fn a_bootstrap_token_lets_its_holder_in_only_if_all_of_its_secret_is_right() {
    let extra = "system:bootstrap:abcdef system:bootstrappers system:bootstrappers:a system:authenticated";
    for (change, want) in [
        (("auth-extra-groups", "system:bootstrappers:a"), Some(extra)),
        (("auth-extra-groups", "system:bootstrappers:a,system:masters"), None),
        (("token-secret", "0123456789abcdee"), None),
        (("token-id", "abcdee"), None),
        (("expiration", "tomorrow"), None),
        (("expiration", "2023-11-14T22:13:19Z"), None),
        (("usage-bootstrap-authentication", "false"), None),
    ] {
        let world = taking_them().await;
        add_token(&world, &[change]).await;
        assert_eq!(holder(&world).await.as_deref(), want, "{change:?}");
    }
    let without_the_flag = World::new().await;
    add_token(&without_the_flag, &[]).await;
    assert_eq!(holder(&without_the_flag).await, None);
}

#[tokio::test]
async fn a_bootstrap_token_signs_the_clusters_description_until_it_expires_and_then_goes() {
    let world = taking_them().await;
    world.start(coracle_controllers::bootstrap_signer(&world.registry)).await;
    world.start(coracle_controllers::token_cleaner(&world.registry)).await;
    let data = "{kubeconfig: text, jws-kubeconfig-former: x}";
    world
        .create::<ConfigMap>(&format!("{{metadata: {{namespace: kube-public, name: cluster-info}}, data: {data}}}"))
        .await;
    add_token(&world, &[]).await;
    let data = || {
        format!("{:?}", world.registry.objects::<ConfigMap>().get("kube-public", "cluster-info").unwrap().view().data())
    };

    world.advance(99).await;
    // From Python's hmac.
    let signature = "eyJhbGciOiJIUzI1NiIsImtpZCI6ImFiY2RlZiJ9..v28Ea_KqmHOtFWksJ_4tbV6AFRNzMkrRUG_jsuLJz-4";
    assert_eq!(data(), format!(r#"{{"jws-kubeconfig-abcdef":"{signature}","kubeconfig":"text"}}"#));
    assert!(holder(&world).await.is_some());
    world.advance(1).await;
    assert_eq!((data().as_str(), world.all::<Secret>().len()), (r#"{"kubeconfig":"text"}"#, 0));
}
