//! Reads a request's body, and decodes it.

use std::time::Duration;

use bytes::Bytes;
use coracle_kinds::Type;
use coracle_object::protobuf::{self, Source, TypeMeta};
use coracle_object::{Map, Oddities, Reason, Status, Value, json, yaml};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use crate::negotiate::{Media, essence};

const MAX_BYTES: usize = 3 << 20;
const MAX_TIME: Duration = Duration::from_secs(60);

pub(crate) struct RequestBody {
    unread: Option<Incoming>,
    peeked: Option<Bytes>,
}

impl RequestBody {
    pub(crate) fn new(body: Incoming) -> Self {
        Self { unread: (!body.is_end_stream()).then_some(body), peeked: None }
    }

    pub(crate) async fn read(&mut self) -> Result<Bytes, Status> {
        self.read_within(MAX_BYTES, MAX_TIME).await
    }

    /// Leaves it to be read again.
    pub(crate) async fn peek(&mut self) -> Result<Bytes, Status> {
        let bytes = self.read().await?;
        Ok(self.peeked.insert(bytes).clone())
    }

    pub(crate) async fn read_within(&mut self, most_bytes: usize, most_time: Duration) -> Result<Bytes, Status> {
        let Some(body) = self.unread.take() else { return Ok(self.peeked.take().unwrap_or_default()) };
        match timeout(most_time, Limited::new(body, most_bytes).collect()).await {
            Ok(Ok(collected)) => Ok(collected.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                Err(Status::too_large(format_args!("limit is {most_bytes}")))
            }
            Ok(Err(error)) => Err(Status::bad_request(format_args!("the body did not arrive whole: {error}"))),
            Err(_) => Err(Status::new(
                Reason::Timeout,
                format_args!("Timeout: the body took longer than {most_time:?} to arrive"),
            )),
        }
    }

    /// For another server to read, within its own limits.
    pub(crate) fn pass_on(&mut self) -> coracle_outbound::Body {
        if let Some(bytes) = self.peeked.take() {
            return Full::new(bytes).map_err(|never| match never {}).boxed_unsync();
        }
        self.unread.take().map(|body| body.map_err(Into::into).boxed_unsync()).unwrap_or_default()
    }

    /// hyper closes an HTTP/1.1 connection whose body was not read, and the client may then miss the refusal.
    pub(crate) async fn discard(self, version: http::Version) {
        if let Some(body) = self.unread.filter(|_| version < http::Version::HTTP_2) {
            let _ = timeout(Duration::from_secs(1), Limited::new(body, 256 << 10).collect()).await;
        }
    }
}

pub(crate) fn unsupported_media(supported: &str) -> Status {
    let message =
        format!("the body of the request was in an unknown format - accepted media types include: {supported}");
    Status::new(Reason::UnsupportedMediaType, message)
}

pub(crate) fn media_of(content_type: &str) -> Result<Media, Status> {
    if content_type.is_empty() { Some(Media::Json) } else { Media::named(essence(content_type)) }
        .ok_or_else(|| unsupported_media(&Media::listed()))
}

/// The object in `body`, and what was odd about it. If the body says what it is, `accepts` must agree.
pub(crate) fn decode(
    body: &[u8],
    media: Media,
    type_: &Type,
    accepts: impl Fn(TypeMeta<'_>) -> bool,
) -> Result<(Map, Oddities), String> {
    let check = |stated: TypeMeta<'_>| match accepts(stated) {
        true => Ok(()),
        false => Err(format!("the body has kind {:?} and apiVersion {:?}", stated.kind, stated.api_version)),
    };
    let mut oddities = Oddities::default();
    let loose = match media {
        Media::Json => json::parse_noting(body, &mut oddities).map_err(|error| format!("json parse error: {error}"))?,
        Media::Yaml => yaml::parse(body, &mut oddities).map_err(|error| format!("yaml: {error}"))?,
        Media::Protobuf => {
            let (stated, message) = protobuf::unwrap(body).map_err(|error| error.to_string())?;
            check(stated)?;
            let record = type_.message().ok_or("a custom resource cannot be sent as protobuf")?;
            return Ok((
                protobuf::decode(message, record, Source::Client).map_err(|error| error.to_string())?,
                oddities,
            ));
        }
    };
    if loose.is_null() {
        return Ok((Map::new(), oddities));
    }
    let stated = |key| loose.get(key).and_then(Value::as_str).unwrap_or_default();
    check(TypeMeta { api_version: stated("apiVersion"), kind: stated("kind") })?;
    let object = type_.conform(&loose, &mut oddities).map_err(|mismatch| mismatch.to_string())?;
    Ok((object, oddities))
}
