//! Calls to etcd. All go to one member until that fails one, and then to the next.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use coracle_store::{BackendError, Revision};
use http::Uri;
use http::uri::PathAndQuery;
use itertools::Itertools;
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, ConnectError, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::rpc::{Call, Header};

/// etcd gives up on a request after this long by default.
pub(crate) const PATIENCE: Duration = Duration::from_secs(7);

#[derive(Default)]
pub struct Tls {
    /// The system's, if none are given.
    pub authorities: Option<Vec<CertificateDer<'static>>>,
    /// A certificate and its key, in PEM.
    pub identity: Option<[Vec<u8>; 2]>,
}

pub struct Client {
    endpoints: Vec<Endpoint>,
    current: watch::Sender<Member>,
    cluster_id: OnceLock<u64>,
}

#[derive(Clone)]
pub(crate) struct Member {
    /// How many have been given up on before it.
    turn: usize,
    channel: Channel,
}

pub(crate) enum Failure {
    /// The revision that was asked for is no longer kept.
    Compacted,
    Other(BackendError),
}

impl From<Failure> for BackendError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Compacted => Self("etcdserver: mvcc: required revision has been compacted".into()),
            Failure::Other(cause) => cause,
        }
    }
}

impl From<BackendError> for Failure {
    fn from(cause: BackendError) -> Self {
        Self::Other(cause)
    }
}

impl Client {
    /// It dials no one until it is used. As etcd's own client does, it takes `HOST:PORT` to mean TLS if given any files.
    pub fn new(urls: &[impl AsRef<str>], tls: &Tls) -> Result<Self, BackendError> {
        let endpoint = |url: &str| {
            endpoint(url, tls).map_err(|why| BackendError(format!("cannot use {url:?} as an etcd server: {why}")))
        };
        let endpoints: Vec<_> = urls.iter().map(|url| endpoint(url.as_ref())).try_collect()?;
        let first = endpoints.first().ok_or_else(|| BackendError("no etcd server is named".into()))?;
        let current = watch::Sender::new(Member { turn: 0, channel: first.connect_lazy() });
        Ok(Self { endpoints, current, cluster_id: OnceLock::new() })
    }

    pub(crate) fn size(&self) -> usize {
        self.endpoints.len()
    }

    pub(crate) fn member(&self) -> Member {
        self.current.borrow().clone()
    }

    /// Even the only member gets a new connection, since a dead one can stay open for many minutes.
    pub(crate) fn give_up_on(&self, member: &Member) {
        self.current.send_if_modified(|current| {
            let is_current = current.turn == member.turn;
            if is_current {
                let turn = member.turn + 1;
                *current = Member { turn, channel: self.endpoints[turn % self.size()].connect_lazy() };
            }
            is_current
        });
    }

    pub(crate) async fn until_given_up(&self, member: &Member) {
        let _ = self.current.subscribe().wait_for(|current| current.turn != member.turn).await;
    }

    pub(crate) async fn call<C: Call>(&self, call: C, patience: Duration) -> Result<C::Reply, Failure> {
        self.call_on(&self.member(), call, patience).await
    }

    pub(crate) async fn call_on<C: Call>(
        &self,
        member: &Member,
        call: C,
        patience: Duration,
    ) -> Result<C::Reply, Failure> {
        let path = PathAndQuery::from_static(C::PATH);
        let exchange = async { member.ready().await?.unary(request(call), path, ProstCodec::default()).await };
        self.within(member, patience, exchange).await.map(tonic::Response::into_inner)
    }

    pub(crate) async fn stream<C: Call>(&self, member: &Member, call: C) -> Result<Streaming<C::Reply>, Failure> {
        let (path, codec) = (PathAndQuery::from_static(C::PATH), ProstCodec::default());
        let exchange = async { member.ready().await?.server_streaming(request(call), path, codec).await };
        self.within(member, PATIENCE, exchange).await.map(tonic::Response::into_inner)
    }

    async fn within<T>(
        &self,
        member: &Member,
        patience: Duration,
        exchange: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Failure> {
        let silence = |_| Status::unavailable("etcdserver: request timed out");
        timeout(patience, exchange).await.map_err(silence).flatten().map_err(|status| self.failure(member, &status))
    }

    /// Gives up on the member, unless any other would have said the same.
    pub(crate) fn failure(&self, member: &Member, status: &Status) -> Failure {
        let causes = || std::iter::successors(status.source(), |cause| (*cause).source());
        let (url, was_connected) = (self.url_of(member), !causes().any(|cause| cause.is::<ConnectError>()));
        let message = match (status.code(), causes().last()) {
            (Code::OutOfRange, _) if status.message().ends_with("compacted") => return Failure::Compacted,
            (Code::InvalidArgument | Code::NotFound | Code::ResourceExhausted | Code::PermissionDenied, None) => {
                return BackendError(status.message().into()).into();
            }
            (_, None) => format!("{} (at {url})", status.message()),
            // In TLS 1.3 that refusal comes after the handshake, and its alert is as a rule lost.
            (_, Some(root)) if was_connected && url.starts_with("https") => {
                format!("etcd at {url} hung up, as it does when it stops or refuses the client's certificate: {root}")
            }
            (_, Some(root)) => format!("cannot talk to etcd at {url}: {root}"),
        };
        self.give_up_on(member);
        BackendError(message).into()
    }

    /// Refuses a reply from any cluster but the first that answered.
    pub(crate) fn revision_in(&self, member: &Member, header: Header) -> Result<Revision, BackendError> {
        if *self.cluster_id.get_or_init(|| header.cluster_id) == header.cluster_id {
            return Ok(header.revision);
        }
        self.give_up_on(member);
        Err(BackendError(format!("{} is not of the etcd cluster that coracle started on", self.url_of(member))))
    }

    fn url_of(&self, member: &Member) -> String {
        self.endpoints[member.turn % self.size()].uri().to_string().trim_end_matches('/').into()
    }
}

impl Member {
    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        // A watch that is catching up is sent a thousand revisions at once, whatever their size.
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|cause| Status::from_error(cause.into()))?;
        Ok(grpc)
    }
}

/// A member that has no leader then refuses it at once, and ends its watches, where it would otherwise hang.
fn request<C>(call: C) -> Request<C> {
    let mut request = Request::new(call);
    request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
    request
}

fn endpoint(url: &str, tls: &Tls) -> Result<Endpoint, String> {
    let has_files = tls.authorities.is_some() || tls.identity.is_some();
    let (scheme, address) = url.split_once("://").unwrap_or((if has_files { "https" } else { "http" }, url));
    let uri = format!("{scheme}://{address}").parse::<Uri>().ok();
    let uri = uri.filter(|uri| uri.port().is_some() && uri.path() == "/" && !address.contains(['@', '?']));
    let endpoint = Endpoint::from(uri.ok_or("expected a URL such as https://10.0.0.1:2379")?).connect_timeout(PATIENCE);
    match scheme {
        "http" if has_files => Err("it is not https, and so would use no certificate".into()),
        "http" => Ok(endpoint),
        "https" => {
            let identity = tls.identity.iter().map(|[certificate, key]| Identity::from_pem(certificate, key));
            // etcd 3.4 speaks gRPC without having agreed on it in the handshake.
            let config = identity.fold(ClientTlsConfig::new().assume_http2(true), ClientTlsConfig::identity);
            let secured =
                endpoint.tls_config_with_verifier(config, coracle_outbound::verifier(tls.authorities.clone()));
            let cause = |error: tonic::transport::Error| error.source().map(ToString::to_string).unwrap_or_default();
            secured.map_err(|error| format!("the client certificate and its key are no good: {}", cause(error)))
        }
        _ => Err("expected http or https".into()),
    }
}
