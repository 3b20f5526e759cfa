use bytes::Bytes;
use coracle_object::Status;
use futures_util::stream::{BoxStream, Stream, StreamExt, TryStreamExt};
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Body as _, Frame};

pub(crate) type Body = Either<Full<Bytes>, StreamBody<BoxStream<'static, Result<Frame<Bytes>, Status>>>>;
pub(crate) type Response = http::Response<Body>;
pub(crate) type Chunks = BoxStream<'static, Result<Bytes, Status>>;

pub(crate) fn whole(code: u16, content_type: &'static str, content: impl Into<Bytes>) -> Response {
    with_body(code, content_type, Either::Left(Full::new(content.into())))
}

/// An error in the stream breaks off the reply, so that a client cannot take part of it for the whole.
pub(crate) fn streamed(
    content_type: &'static str,
    chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static,
) -> Response {
    with_body(200, content_type, streamed_body(chunks))
}

pub(crate) fn streamed_body(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Body {
    Either::Right(StreamBody::new(chunks.map_ok(Frame::data).boxed()))
}

pub(crate) fn chunks(body: Body) -> Chunks {
    match body {
        Either::Left(whole) => whole.into_data_stream().map_err(|never| match never {}).boxed(),
        Either::Right(streamed) => streamed.into_data_stream().boxed(),
    }
}

/// `observer` is told the size of each piece as it is handed over, and is dropped after the last.
pub(crate) fn observed(response: Response, mut observer: impl FnMut(usize) + Send + 'static) -> Response {
    response.map(|body| match body {
        Either::Left(ref whole) => {
            observer(whole.size_hint().lower() as usize);
            body
        }
        Either::Right(frames) => {
            let size = |frame: &Frame<Bytes>| frame.data_ref().map_or(0, Bytes::len);
            Either::Right(StreamBody::new(StreamExt::boxed(frames.inspect_ok(move |frame| observer(size(frame))))))
        }
    })
}

fn with_body(code: u16, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn empty(code: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = code;
    response
}

pub(crate) fn text(code: u16, content: impl Into<Bytes>) -> Response {
    let mut response = whole(code, "text/plain; charset=utf-8", content);
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// For a path that is outside every API group.
pub(crate) fn no_such_page() -> Response {
    text(404, "404 page not found\n")
}

/// Adds each warning as a header. They quote what users wrote, so all that could end the text is escaped or dropped.
pub(crate) fn add_warnings(response: &mut Response, warnings: &[String]) {
    const MOST_BYTES: usize = 4096;
    let share = (MOST_BYTES / warnings.len().max(1)).max(256);
    for warning in warnings {
        let text = warning[..warning.floor_char_boundary(share)].replace(char::is_control, " ");
        let quoted = format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        response
            .headers_mut()
            .extend(HeaderValue::from_bytes(quoted.as_bytes()).ok().map(|value| (header::WARNING, value)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_stays_inside_its_header() {
        let mut response = text(200, "");
        add_warnings(&mut response, &["a \"b\"\r\nSet-Cookie: \\".into(), "c".into()]);
        let headers: Vec<_> = response.headers().get_all(header::WARNING).iter().collect();
        assert_eq!(headers, [r#"299 - "a \"b\"  Set-Cookie: \\""#, r#"299 - "c""#]);
    }
}
