//! The `proxy` of a pod, Service or node.

use std::io::Read;
use std::net::IpAddr;

use coracle_object::{Reason, Status};
use coracle_registry::Destination;
use flate2::read::GzDecoder;
use futures_util::TryStreamExt;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::{Either, Full};

use super::Errand;
use super::links::Mount;
use crate::body::RequestBody;
use crate::handle::Call;
use crate::negotiate::essence;
use crate::relay;
use crate::response::{self, Response};

const PAGE_BYTES: usize = 16 << 20;

impl Call<'_> {
    /// `prefix` is the request's path as far as `/proxy`.
    pub(crate) async fn proxy(
        &self,
        destination: Destination,
        prefix: &str,
        client: IpAddr,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        let (head, query) = (self.head, self.head.uri.query());
        let headers = relay::passed_on(head, client, self.server.tls.front_proxy());
        let is_upgrade = headers.contains_key(header::UPGRADE);
        if destination.path.is_empty() && !is_upgrade && matches!(head.method, Method::GET | Method::HEAD) {
            // Without the slash, a page's relative links would lead beside the proxy.
            return moved_to(&format!("{prefix}/{}", query.map(|query| format!("?{query}")).unwrap_or_default()));
        }
        let query = query.map(String::from);
        let errand = Errand { query, body: body.pass_on(), ..Errand::new(head.method.clone(), headers) };
        let reply = self.server.nodes.send(&destination, errand).await.map_err(|why| {
            Status::new(Reason::ServiceUnavailable, format_args!("error trying to reach service: {why}"))
        })?;
        if is_upgrade {
            return self.pass_back_upgrade(reply);
        }
        let own_host = relay::host(head);
        let own_host = own_host.as_ref().and_then(|host| host.to_str().ok()).unwrap_or_default();
        let mount = Mount { prefix, hosts: [&destination.authority, own_host] };
        keep_links_inside(relay::passed_back(head, reply), &mount, head.method == Method::HEAD).await
    }
}

fn moved_to(location: &str) -> Result<Response, Status> {
    let mut response = response::empty(StatusCode::MOVED_PERMANENTLY);
    response.headers_mut().insert(header::LOCATION, HeaderValue::from_str(location).map_err(Status::bad_request)?);
    Ok(response)
}

async fn keep_links_inside(response: Response, mount: &Mount<'_>, is_empty: bool) -> Result<Response, Status> {
    let (mut reply, body) = response.into_parts();
    let text = |name| reply.headers.get(name).and_then(|value| value.to_str().ok());
    let (coding, is_page) =
        (text(header::CONTENT_ENCODING), text(header::CONTENT_TYPE).map(essence) == Some("text/html"));
    if let Some(location) = text(header::LOCATION) {
        let moved = mount.relocate(location).and_then(|moved| HeaderValue::try_from(moved).ok());
        reply.headers.extend(moved.map(|moved| (header::LOCATION, moved)));
        return Ok(Response::from_parts(reply, body));
    } else if is_empty || !is_page || coding.is_some_and(|coding| coding != "gzip") {
        return Ok(Response::from_parts(reply, body));
    }

    let too_large = || Status::internal(format_args!("the page is longer than {PAGE_BYTES} bytes"));
    let (mut chunks, mut page) = (response::chunks(body), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        page.extend(chunk);
        if page.len() > PAGE_BYTES {
            return Err(too_large());
        }
    }
    if coding.is_some() && !page.is_empty() {
        let packed = std::mem::take(&mut page);
        GzDecoder::new(&packed[..]).take(PAGE_BYTES as u64 + 1).read_to_end(&mut page).map_err(Status::internal)?;
    }
    let page = Some(page).filter(|page| page.len() <= PAGE_BYTES).ok_or_else(too_large)?;
    reply.headers.remove(header::CONTENT_ENCODING);
    reply.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(reply, Either::Left(Full::from(mount.rewrite(&page)))))
}
