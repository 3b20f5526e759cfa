//! The helper and kube-proxy each have a service account, so that neither needs the kubelet's certificate.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use serde_json::{Value, json};

use super::SYSTEM;
use crate::api::plain;
use crate::{layout, system};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a machine may be off and still come back by itself.
const LIFETIME_DAYS: u64 = 90;

pub(crate) struct Tokens {
    pub(super) helper: String,
    proxy: String,
}

impl Tokens {
    pub(super) async fn request(client: &Client) -> Result<Self> {
        let (helper, proxy) = tokio::try_join!(token_of(client, "coracle-node"), token_of(client, "kube-proxy"))?;
        Ok(Self { helper, proxy })
    }

    /// Both clients read their files again every minute.
    pub(crate) fn save(&self) -> Result<()> {
        system::write(layout::HELPER_TOKEN, &self.helper)?;
        system::write(layout::PROXY_TOKEN, &self.proxy)
    }
}

async fn token_of(client: &Client, account: &str) -> Result<String> {
    let spec = json!({"expirationSeconds": LIFETIME_DAYS * DAY.as_secs()});
    let body = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
    let request = http::Request::post(format!("/api/v1/namespaces/{SYSTEM}/serviceaccounts/{account}/token"))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(body.to_string().into_bytes())?;
    let failure = || format!("cannot get a token for {account}");
    let reply: Value = client.request(request).await.map_err(plain).with_context(failure)?;
    reply["status"]["token"].as_str().map(String::from).with_context(failure)
}

pub(crate) async fn keep_fresh(client: &Client) -> Result<()> {
    let retry = Duration::from_secs(60);
    loop {
        let renewed = tokio::time::timeout(retry, Tokens::request(client)).await;
        match renewed.unwrap_or_else(|late| Err(late.into())).and_then(|tokens| tokens.save()) {
            Ok(()) => tokio::time::sleep(DAY).await,
            Err(error) => {
                tracing::warn!("this node's tokens were not renewed: {error:#}");
                tokio::time::sleep(retry).await;
            }
        }
    }
}
