//! The machine's side. Nothing here writes to the machine.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_api::core::v1::{ConfigMap, NodeDraft, shape};
use coracle_object::json;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use ipnet::Ipv4Net;
use kube::client::Body;
use kube::config::{AuthInfo, Kubeconfig};
use kube::{Client, Config};
use pem::Pem;

use super::accounts::Tokens;
use super::{CLUSTER_INFO, Invitation, POD_RANGE_KEY, Pin, SETTINGS, Server};
use crate::api::{self, plain};

const MAX_DESCRIPTION_BYTES: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

/// What a cluster gives to a machine that it lets in.
pub(crate) struct Admission {
    pub(crate) authority: Pem,
    pub(crate) pod_range: Ipv4Net,
    pub(crate) tokens: Tokens,
    /// The Node of that name, if it already has one.
    pub(crate) namesake: Option<NodeDraft>,
}

impl Invitation {
    pub(crate) async fn accept(&self, name: &str) -> Result<Admission> {
        let admission = tokio::time::timeout(PATIENCE, self.ask(name)).await;
        admission.map_err(|_| anyhow!("{} did not answer within {PATIENCE:?}", self.server))?
    }

    async fn ask(&self, name: &str) -> Result<Admission> {
        let (server, authority) = (&self.server, self.pinned_authority().await?);
        let holding =
            |token: String| client(server, &authority, AuthInfo { token: Some(token.into()), ..AuthInfo::default() });
        let joiner = holding(self.token.to_string())?;
        let settings = match api::get::<shape::ConfigMap>(&joiner, SETTINGS.0, SETTINGS.1).await {
            Err(kube::Error::Api(status)) if status.code == StatusCode::UNAUTHORIZED => {
                bail!("the token is wrong or has expired: `coracle node token` makes another")
            }
            read => read.map_err(plain).with_context(|| format!("cannot join through {server}"))?,
        };
        let pod_range = settings.and_then(|map| map.view().data().text(POD_RANGE_KEY)?.parse().ok());
        let pod_range = pod_range.context("the cluster does not say where its pods' addresses lie")?;
        let tokens = Tokens::request(&joiner).await?;
        let namesake = api::get::<shape::Node>(&holding(tokens.helper.clone())?, "", name).await.map_err(plain)?;
        Ok(Admission { authority, pod_range, tokens, namesake })
    }

    /// The server cannot yet be verified, so it is sent no token, and only the pinned part of its answer is kept.
    async fn pinned_authority(&self) -> Result<Pem> {
        let server = &self.server;
        let mut stranger = Config::new(server.to_string().parse()?);
        stranger.accept_invalid_certs = true;
        let path = format!("/api/v1/namespaces/{}/configmaps/{}", CLUSTER_INFO.0, CLUSTER_INFO.1);
        let reply = Client::try_from(stranger)?.send(http::Request::get(path).body(Body::empty())?).await;
        let reply = reply.map_err(plain).with_context(|| format!("cannot reach {server}"))?;
        match reply.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => bail!("{server} refuses anonymous requests, which joining starts with"),
            code => bail!("{server} takes no real nodes ({code}): start it with --local-node or --joinable"),
        }
        let body = Limited::new(reply.into_body(), MAX_DESCRIPTION_BYTES).collect().await;
        let body = body.map_err(|why| anyhow!("cannot read cluster-info: {why}"))?.to_bytes();
        let info = json::parse(&body).ok().and_then(|value| value.as_map().cloned()).unwrap_or_default();
        let (_, authorities) = described(ConfigMap::of(&info))?;
        self.pin.pick(authorities).with_context(|| {
            format!(
                "the certificate authority of {server} does not match the pin: it is not the cluster that was meant"
            )
        })
    }
}

/// The address and the authorities in `cluster-info`.
pub(super) fn described(info: ConfigMap<'_>) -> Result<(Server, Vec<Pem>)> {
    info.data().text("kubeconfig").and_then(cluster_in).context("cluster-info does not describe a cluster")
}

fn cluster_in(kubeconfig: &str) -> Option<(Server, Vec<Pem>)> {
    let cluster = Kubeconfig::from_yaml(kubeconfig).ok()?.clusters.pop()?.cluster?;
    let authorities = pem::parse_many(STANDARD.decode(cluster.certificate_authority_data?).ok()?).ok()?;
    Some((cluster.server?.parse().ok()?, authorities))
}

impl Pin {
    pub(crate) fn is_trusted_by(&self, kubeconfig: &str) -> bool {
        cluster_in(kubeconfig).and_then(|(_, authorities)| self.pick(authorities)).is_some()
    }

    fn pick(&self, authorities: Vec<Pem>) -> Option<Pem> {
        authorities.into_iter().find(|it| Self::of(it.contents()).as_ref() == Some(self))
    }
}

pub(crate) fn client(server: &Server, authority: &Pem, auth_info: AuthInfo) -> Result<Client> {
    let mut config = Config::new(server.to_string().parse()?);
    config.root_cert = Some(vec![authority.contents().to_vec()]);
    config.auth_info = auth_info;
    Ok(Client::try_from(config)?)
}
