use kube::Client;

use crate::{MAPS, administrator, bare, code, config, json, send};

#[tokio::test]
async fn only_good_credentials_get_in_and_only_roles_get_further() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&tokens, "root,boss,1,system:masters\nplain,ann,2\n").unwrap();
    let (cluster, other) =
        (bare().token_auth_file(tokens.path()).start().await.unwrap(), bare().start().await.unwrap());
    let with = async |auth_info| {
        Client::try_from({
            let mut config = config(&cluster).await;
            config.auth_info = auth_info;
            config
        })
    };
    let (nobody, stranger) =
        (with(Default::default()).await.unwrap(), with(config(&other).await.auth_info).await.unwrap());

    let list = &format!("GET {MAPS}");
    for (client, token, want) in [
        (&nobody, "", [403, 200]),
        (&nobody, "Bearer wrong", [401, 401]),
        (&nobody, "Bearer plain", [403, 200]),
        (&nobody, "bearer root", [200, 200]),
        (&stranger, "", [401, 401]),
        (&stranger, "Bearer root", [200, 200]),
        (&administrator(&cluster).await, "", [200, 200]),
    ] {
        let headers = [("authorization", token)];
        assert_eq!([code(client, list, &headers).await, code(client, "GET /readyz", &headers).await], want, "{token}");
    }
    let posing =
        [("authorization", "Bearer plain"), ("impersonate-user", "boss"), ("impersonate-group", "system:masters")];
    assert_eq!(code(&nobody, list, &posing).await, 403);
}

#[tokio::test]
async fn an_administrator_who_impersonates_has_only_that_users_rights() {
    let cluster = bare().start().await.unwrap();
    let refusal =
        send(&administrator(&cluster).await, &format!("GET {MAPS}"), &[("impersonate-user", "ann")], "").await;
    assert_eq!(
        json(&refusal)["message"],
        r#"configmaps is forbidden: User "ann" cannot list resource "configmaps" in API group "" in the namespace "default""#
    );
}
