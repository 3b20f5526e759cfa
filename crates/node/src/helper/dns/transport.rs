//! DNS messages over UDP and TCP, in both directions.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;

use super::Resolver;
use crate::helper::patiently;

/// What passes any link unfragmented.
pub(super) const MAX_UDP_BYTES: u16 = 1232;

const QUESTIONS_AT_ONCE: usize = 1024;
const CONNECTIONS_AT_ONCE: usize = 256;
const IDLE_TIME: Duration = Duration::from_secs(10);

/// Two servers can be tried before a pod's resolver gives up, at five seconds.
const SERVER_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) enum Transport {
    Udp,
    Tcp,
}

/// It never returns.
pub async fn listen(resolver: &Resolver, udp: UdpSocket, tcp: TcpListener) {
    let receive = async || {
        let mut question = Vec::with_capacity(MAX_UDP_BYTES.into());
        udp.recv_buf_from(&mut question).await.map(|(_, client)| (question, client))
    };
    let questions = stream::repeat(()).then(|()| patiently(&receive));
    let questions = questions.for_each_concurrent(QUESTIONS_AT_ONCE, async |(question, client)| {
        if let Some(answer) = resolver.answer(&question, Transport::Udp).await {
            let _ = udp.send_to(&answer, client).await;
        }
    });
    let clients = stream::repeat(()).then(|()| patiently(|| tcp.accept()));
    let clients = clients.for_each_concurrent(CONNECTIONS_AT_ONCE, async |(mut client, _)| {
        while let Ok(Some(())) = timeout(IDLE_TIME, answer_next(resolver, &mut client)).await {}
    });
    tokio::join!(questions, clients);
}

async fn answer_next(resolver: &Resolver, client: &mut TcpStream) -> Option<()> {
    let answer = resolver.answer(&read_framed(client).await.ok()?, Transport::Tcp).await?;
    write_framed(client, &answer).await.ok()
}

async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}

impl Transport {
    pub(super) async fn ask(self, server: SocketAddr, question: &[u8]) -> Option<Vec<u8>> {
        timeout(SERVER_TIME, self.exchange(server, question)).await.ok()?.ok()
    }

    async fn exchange(self, server: SocketAddr, question: &[u8]) -> io::Result<Vec<u8>> {
        if let Self::Tcp = self {
            let mut stream = TcpStream::connect(server).await?;
            write_framed(&mut stream, question).await?;
            return read_framed(&mut stream).await;
        }
        // A new port for each question, and its id, are what a forged answer must guess.
        let anywhere: IpAddr =
            if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((anywhere, 0)).await?;
        socket.connect(server).await?;
        socket.send(question).await?;
        loop {
            let mut answer = Vec::with_capacity(u16::MAX.into());
            socket.recv_buf(&mut answer).await?;
            if answer.get(..2) == question.get(..2) {
                return Ok(answer);
            }
        }
    }
}
