//! WebSockets, over which a browser watches and kubectl reaches containers.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_object::{Reason, Status};
use futures_util::stream::BoxStream;
use futures_util::{SinkExt, StreamExt};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, header};
use http_body_util::{Either, Full};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};

use crate::response::Response;
use crate::upgrade::Successor;

/// A browser cannot set `Authorization`, so it offers its token as a subprotocol that begins with this.
const TOKEN_PREFIX: &[u8] = b"base64url.bearer.authorization.k8s.io.";
const WATCHER_MESSAGE_BYTES: usize = 64 << 10;
/// It fits a SPDY frame.
const MESSAGE_BYTES: usize = 8 << 20;
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Messages, in batches that are each sent together.
type Batches = BoxStream<'static, Result<Vec<Message>, Status>>;

pub(crate) fn is_asked_for(headers: &HeaderMap) -> bool {
    let upgrades = |option: &[u8]| option.eq_ignore_ascii_case(b"upgrade");
    headers.get(header::UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
        && listed(headers, header::CONNECTION).any(upgrades)
}

pub(crate) fn listed(headers: &HeaderMap, name: header::HeaderName) -> impl Iterator<Item = &[u8]> {
    let items = headers.get_all(name).into_iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// The subprotocols that carry a token, and the others.
fn subprotocols(headers: &HeaderMap) -> (Vec<&[u8]>, Vec<&[u8]>) {
    listed(headers, header::SEC_WEBSOCKET_PROTOCOL).partition(|name| name.starts_with(TOKEN_PREFIX))
}

/// A token that is offered wrongly comes back empty, which is nobody's. It needs a real subprotocol beside it, since a
/// browser insists that the reply names one.
pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (tokens, others) = is_asked_for(headers).then(|| subprotocols(headers))?;
    match (&tokens[..], &others[..]) {
        ([], _) => None,
        ([token], [_, ..]) => Some(URL_SAFE_NO_PAD.decode(&token[TOKEN_PREFIX.len()..]).unwrap_or_default()),
        _ => Some(Vec::new()),
    }
}

pub(crate) fn drop_bearer_token(headers: &mut HeaderMap) {
    let (tokens, others) = subprotocols(headers);
    if !tokens.is_empty() {
        let others = others.join(&b", "[..]);
        headers.remove(header::SEC_WEBSOCKET_PROTOCOL);
        headers
            .extend(http::HeaderValue::from_bytes(&others).ok().map(|others| (header::SEC_WEBSOCKET_PROTOCOL, others)));
    }
}

/// The subprotocols that a client offers, if it asks for a WebSocket.
pub(crate) fn offered(headers: &HeaderMap) -> Vec<&str> {
    let names = if is_asked_for(headers) { subprotocols(headers).1 } else { Vec::new() };
    names.into_iter().filter_map(|name| str::from_utf8(name).ok()).collect()
}

/// Accepts the WebSocket, and goes on to `speak` over it.
pub(crate) fn accept<F: Future<Output = Option<()>> + Send>(
    head: &Parts,
    protocol: Option<&str>,
    speak: impl FnOnce(WebSocketStream<TokioIo<Upgraded>>) -> F + Send + 'static,
) -> Result<Response, Status> {
    take_over(head, handshake(head, protocol)?, MESSAGE_BYTES, speak)
}

/// Accepts a watcher's WebSocket, and goes on to send `batches` over it.
pub(crate) fn send(head: &Parts, batches: Batches) -> Result<Response, Status> {
    take_over(head, watcher_handshake(head)?, WATCHER_MESSAGE_BYTES, |socket| pump(socket, batches))
}

fn take_over<F: Future<Output = Option<()>> + Send>(
    head: &Parts,
    response: Response,
    message_bytes: usize,
    speak: impl FnOnce(WebSocketStream<TokioIo<Upgraded>>) -> F + Send + 'static,
) -> Result<Response, Status> {
    Successor::appoint(head, async move |socket| speak(open(socket, message_bytes).await).await)
        .ok_or_else(|| Status::bad_request("a WebSocket needs a connection of HTTP/1.1"))?;
    Ok(response)
}

async fn open<S: AsyncRead + AsyncWrite + Unpin>(socket: S, message_bytes: usize) -> WebSocketStream<S> {
    let config = WebSocketConfig::default().read_buffer_size(message_bytes >> 6);
    let config = config.max_frame_size(Some(message_bytes)).max_message_size(Some(message_bytes));
    WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await
}

fn handshake(head: &Parts, protocol: Option<&str>) -> Result<Response, Status> {
    let request = http::Request::from_parts(head.clone(), ());
    let mut response =
        create_response_with_body(&request, || Either::Left(Full::default())).map_err(Status::bad_request)?;
    let protocol = protocol.map(HeaderValue::from_str).transpose().map_err(Status::bad_request)?;
    response.headers_mut().extend(protocol.map(|name| (header::SEC_WEBSOCKET_PROTOCOL, name)));
    Ok(response)
}

/// Upstream wants an origin, though any will do, and does not choose between subprotocols.
fn watcher_handshake(head: &Parts) -> Result<Response, Status> {
    let offered = offered(&head.headers);
    let response = handshake(head, offered.first().copied())?;
    if !head.headers.contains_key(header::ORIGIN) {
        return Err(Status::new(Reason::Forbidden, "a watch over WebSocket needs an Origin header"));
    } else if offered.len() > 1 {
        return Err(Status::bad_request("a watch over WebSocket takes at most one subprotocol"));
    }
    Ok(response)
}

/// What the client sends is read only to answer its pings and to see it leave.
pub(crate) async fn pump(
    mut socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    mut batches: Batches,
) -> Option<()> {
    let code = loop {
        tokio::select! {
            received = socket.next() => drop(received?.ok()?),
            batch = batches.next() => match batch {
                Some(Ok(batch)) => for message in batch { socket.feed(message).await.ok()? },
                Some(Err(_)) => break CloseCode::Error,
                None => break CloseCode::Normal,
            },
        }
        // Waiting here keeps a client that does not read from piling up events, or pongs.
        socket.flush().await.ok()?;
    };
    close(&mut socket, code).await
}

pub(crate) async fn close(
    socket: &mut WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    code: CloseCode,
) -> Option<()> {
    let closing = async {
        socket.close(Some(CloseFrame { code, reason: "".into() })).await.ok()?;
        // Dropping a socket with unread input resets it, and the client could lose the last events.
        while let Some(Ok(_)) = socket.next().await {}
        Some(())
    };
    timeout(CLOSING_TIME, closing).await.ok()?
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use tokio::io::{DuplexStream, duplex};
    use tokio::task::JoinHandle;

    use super::*;
    use crate::testing::head;

    const TOKEN: &str = "base64url.bearer.authorization.k8s.io.c2VjcmV0Pw";
    const ORIGIN: (&str, &str) = ("origin", "https://localhost");

    fn asking(more: &[(&str, &str)]) -> Parts {
        let usual = [
            ("connection", "keep-alive, Upgrade"),
            ("upgrade", "WebSocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
        ];
        head(&[&usual, more].concat())
    }

    async fn connect(batches: Batches) -> (WebSocketStream<DuplexStream>, JoinHandle<Option<()>>) {
        let (near, far) = duplex(1 << 20);
        (
            WebSocketStream::from_raw_socket(near, Role::Client, None).await,
            tokio::spawn(pump(open(far, WATCHER_MESSAGE_BYTES).await, batches)),
        )
    }

    #[test]
    fn a_token_counts_only_when_it_is_offered_rightly() {
        let token = |offered: &str| bearer_token(&asking(&[("sec-websocket-protocol", offered)]).headers);
        assert_eq!(token(&format!("{TOKEN}, a")).unwrap(), b"secret?");
        assert_eq!(token("a"), None);
        for wrong in [TOKEN.to_owned(), format!("a,{TOKEN},{TOKEN}"), format!("a,{TOKEN}==")] {
            assert_eq!(token(&wrong), Some(Vec::new()), "{wrong}");
        }
        let mut passed_on = asking(&[("sec-websocket-protocol", &format!("a, {TOKEN}, b"))]).headers;
        drop_bearer_token(&mut passed_on);
        assert!(passed_on.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().eq(["a, b"]));
        assert_eq!(bearer_token(&head(&[("sec-websocket-protocol", &format!("{TOKEN}, a"))]).headers), None);
    }

    #[test]
    fn the_reply_names_the_subprotocol_that_is_not_a_token() {
        let response =
            watcher_handshake(&asking(&[ORIGIN, ("sec-websocket-protocol", &format!("{TOKEN}, a"))])).unwrap();
        assert_eq!(response.status(), 101);
        assert_eq!(response.headers()[header::SEC_WEBSOCKET_PROTOCOL], "a");
    }

    #[test]
    fn a_handshake_that_upstream_refuses_is_refused() {
        let code = |head: Parts| watcher_handshake(&head).err().unwrap().code;
        assert_eq!(code(asking(&[])), 403);
        assert_eq!(code(asking(&[ORIGIN, ("sec-websocket-protocol", "a, b")])), 400);
        assert_eq!(code(head(&[ORIGIN, ("connection", "upgrade"), ("upgrade", "websocket")])), 400);
    }

    #[tokio::test]
    async fn the_closing_message_says_whether_all_was_sent() {
        let batch = || Ok(vec![Message::text("a"), Message::text("b")]);
        for (batches, code) in
            [(vec![batch()], CloseCode::Normal), (vec![batch(), Err(Status::internal("lost"))], CloseCode::Error)]
        {
            let (client, _) = connect(stream::iter(batches).boxed()).await;
            let got: Vec<_> = client.map(Result::unwrap).collect().await;
            let closing = Message::Close(Some(CloseFrame { code, reason: "".into() }));
            assert_eq!(got, [Message::text("a"), Message::text("b"), closing]);
        }
    }

    #[tokio::test]
    async fn a_quiet_watch_answers_pings_and_ends_when_its_client_leaves_or_says_too_much() {
        for last in [Message::Close(None), Message::binary(vec![0; WATCHER_MESSAGE_BYTES + 1])] {
            let (mut client, server) = connect(stream::pending().boxed()).await;
            client.send(Message::text("ignored")).await.unwrap();
            client.send(Message::Ping("p".into())).await.unwrap();
            assert_eq!(client.next().await.unwrap().unwrap(), Message::Pong("p".into()));
            client.send(last).await.unwrap();
            assert_eq!(server.await.unwrap(), None);
        }
    }
}
