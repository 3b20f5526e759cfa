//! The socket on which ztunnel is handed the network namespace of each pod that it is to serve.
//! A packet holds one message, and each request waits for its answer.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use prost::Message;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::{UnixListener, UnixStream};

use crate::helper::cni::Sandbox;
use crate::{layout, system};

const VERSION: u32 = 1;
const ANSWER_TIME: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 16 << 10;

#[derive(Message)]
struct Hello {
    #[prost(uint32, tag = 1)]
    version: u32,
}

/// Just one field is set.
#[derive(Message)]
struct Request {
    #[prost(message, tag = 1)]
    add: Option<Add>,
    #[prost(message, tag = 2)]
    delete: Option<Delete>,
    #[prost(message, tag = 3)]
    that_is_all: Option<()>,
}

#[derive(Message)]
struct Add {
    #[prost(string, tag = 1)]
    id: String,
    #[prost(message, tag = 2)]
    pod: Option<Pod>,
}

#[derive(Message)]
struct Pod {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    namespace: String,
    #[prost(string, tag = 3)]
    account: String,
}

#[derive(Message)]
struct Delete {
    #[prost(string, tag = 2)]
    id: String,
}

#[derive(Message)]
struct Response {
    #[prost(message, tag = 1)]
    answer: Option<Answer>,
}

#[derive(Message)]
struct Answer {
    #[prost(string, tag = 1)]
    error: String,
}

/// Whoever connects can enter pods' networks, so the socket is root's alone.
pub(super) fn listen() -> Result<UnixListener> {
    system::make_folder(layout::ZTUNNEL_FOLDER)?;
    system::remove(layout::ZTUNNEL_SOCKET)?;
    let listen = || {
        let socket = Socket::new(Domain::UNIX, Type::SEQPACKET, None)?;
        socket.bind(&SockAddr::unix(layout::ZTUNNEL_SOCKET)?)?;
        rustix::fs::chmod(layout::ZTUNNEL_SOCKET, 0o600.into())?;
        socket.listen(8).and_then(|()| socket.set_nonblocking(true))?;
        UnixListener::from_std(OwnedFd::from(socket).into())
    };
    listen().with_context(|| format!("cannot listen for ztunnel at {}", layout::ZTUNNEL_SOCKET))
}

/// One ztunnel. After an error it must be dropped, and will connect again.
pub(super) struct Proxy {
    stream: UnixStream,
    is_greeted: bool,
    /// Whether it has been told that it has every pod. It then lets go of others, and becomes ready.
    is_briefed: bool,
    /// By sandbox.
    offered: BTreeSet<String>,
    accepted: BTreeSet<String>,
}

impl Proxy {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self { stream, is_greeted: false, is_briefed: false, offered: BTreeSet::new(), accepted: BTreeSet::new() }
    }

    pub(super) fn serves(&self, sandbox: &Sandbox) -> bool {
        self.accepted.contains(&sandbox.id)
    }

    /// Leaves it with just `pods`, each with its account. Gives the reasons why it does not serve some.
    pub(super) async fn hand_over(&mut self, pods: &[(&Sandbox, &str)]) -> Result<Vec<String>> {
        if !std::mem::replace(&mut self.is_greeted, true) {
            let Hello { version } = self.receive().await?;
            ensure!(version == VERSION, "it speaks version {version} of its protocol, and not {VERSION}");
        }
        let mut refusals = Vec::new();
        for (sandbox, account) in pods {
            if !self.serves(sandbox) {
                let refusal = self.add(sandbox, account).await?;
                refusals.extend(refusal.map(|why| format!("{}/{}: {why:?}", sandbox.namespace, sandbox.name)));
            }
        }
        if !std::mem::replace(&mut self.is_briefed, true) {
            self.ask(Request { that_is_all: Some(()), ..Request::default() }, None).await?;
        }
        let wanted: BTreeSet<String> = pods.iter().map(|(sandbox, _)| sandbox.id.clone()).collect();
        for id in &self.offered - &wanted {
            self.offered.remove(&id);
            self.accepted.remove(&id);
            self.ask(Request { delete: Some(Delete { id }), ..Request::default() }, None).await?;
        }
        Ok(refusals)
    }

    async fn add(
        &mut self,
        Sandbox { id, name, namespace, netns, .. }: &Sandbox,
        account: &str,
    ) -> Result<Option<String>> {
        let netns = match File::open(netns) {
            Ok(netns) => netns,
            Err(why) => return Ok(Some(format!("cannot open {}: {why}", netns.display()))),
        };
        let pod = Some(Pod { name: name.clone(), namespace: namespace.clone(), account: account.into() });
        let refusal =
            self.ask(Request { add: Some(Add { id: id.clone(), pod }), ..Request::default() }, Some(netns)).await?;
        self.offered.insert(id.clone());
        self.accepted.extend(refusal.is_none().then(|| id.clone()));
        Ok(refusal)
    }

    /// Gives its reason, if it refuses.
    async fn ask(&mut self, request: Request, netns: Option<File>) -> Result<Option<String>> {
        let (packet, files) = (request.encode_to_vec(), Vec::from_iter(netns.as_ref().map(File::as_fd)));
        let send = self.stream.async_io(Interest::WRITABLE, || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut extras = SendAncillaryBuffer::new(&mut space);
            if !files.is_empty() {
                extras.push(SendAncillaryMessage::ScmRights(&files));
            }
            Ok(sendmsg(&self.stream, &[IoSlice::new(&packet)], &mut extras, SendFlags::empty())?)
        });
        tokio::time::timeout(ANSWER_TIME, send).await.context("it does not read")??;
        let Response { answer } = self.receive().await?;
        Ok(Some(answer.context("its answer is empty")?.error).filter(|error| !error.is_empty()))
    }

    async fn receive<T: Message + Default>(&mut self) -> Result<T> {
        let mut packet = vec![0; MAX_ANSWER_BYTES];
        let length =
            tokio::time::timeout(ANSWER_TIME, self.stream.read(&mut packet)).await.context("it does not answer")??;
        ensure!(length > 0, "it has gone");
        Ok(T::decode(&packet[..length])?)
    }

    /// It speaks only when it is asked, so anything that can be read between requests is its end.
    pub(super) async fn gone(&mut self) {
        let _ = self.stream.read(&mut [0]).await;
    }
}
