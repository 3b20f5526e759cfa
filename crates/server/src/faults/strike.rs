//! What a fault does to a request.

use std::time::Duration;

use coracle_api::AnyObject;
use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_kinds::Type;
use coracle_object::{Qualified, Reason, Status, Text};
use http::{StatusCode, header};

use super::{Armed, Subject};
use crate::body::{self, RequestBody};
use crate::handle::{Arrival, Call};
use crate::response::{self, Response};

const REASONS: [Reason; 15] = [
    Reason::BadRequest,
    Reason::Unauthorized,
    Reason::Forbidden,
    Reason::NotFound,
    Reason::MethodNotAllowed,
    Reason::NotAcceptable,
    Reason::Conflict,
    Reason::Expired,
    Reason::RequestEntityTooLarge,
    Reason::UnsupportedMediaType,
    Reason::Invalid,
    Reason::TooManyRequests,
    Reason::InternalError,
    Reason::ServiceUnavailable,
    Reason::Timeout,
];

#[derive(Clone)]
struct Lost;

/// Whether the connection or stream is to be broken off in the place of this reply.
pub(crate) fn is_lost(response: &Response) -> bool {
    response.extensions().get::<Lost>().is_some()
}

impl Call<'_> {
    /// Serves the request as the oldest of `faults` that strikes it says.
    pub(crate) async fn dispatch_under(
        &self,
        faults: &[std::sync::Arc<Armed>],
        arrival: &Arrival<'_>,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        let Some(mut subject) = Subject::of(&arrival.route.access(), self.user) else {
            return self.dispatch(arrival, body).await;
        };
        if subject.verb == "create" && subject.name.is_empty() && faults.iter().any(|it| it.fault.name.is_some()) {
            subject.name = self.name_in(&body.peek().await?).unwrap_or_default();
        }
        let Some(armed) = faults.iter().find(|armed| !armed.fault.is_for_open_watches() && armed.strikes(&subject))
        else {
            return self.dispatch(arrival, body).await;
        };

        if let Some(seconds) = armed.fault.delay_seconds {
            tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
        }
        let refusal = armed.fault.status.map(|code| refusal(code, armed.id, &subject));
        if !armed.fault.lose_reply {
            return if let Some(refusal) = refusal { Err(refusal) } else { self.dispatch(arrival, body).await };
        }
        let served = self.dispatch(arrival, body).await;
        let mut lost = response::empty(served.map_or(StatusCode::INTERNAL_SERVER_ERROR, |served| served.status()));
        lost.extensions_mut().insert(Lost);
        refusal.map_or(Ok(lost), Err)
    }

    fn name_in(&self, body: &[u8]) -> Option<Text> {
        let media = body::media_of(self.header(header::CONTENT_TYPE)).ok()?;
        let (object, _) = body::decode(body, media, &Type::of::<PartialObjectMetadata>(), |_| true).ok()?;
        Some(Text::new(*AnyObject::of(&object).metadata().name()))
    }
}

/// It has the reason that clients expect with its code.
fn refusal(code: u16, fault: u64, subject: &Subject) -> Status {
    let with = |reason| Status::new(reason, format_args!("fault {fault} of this test cluster refused the request"));
    let usual = REASONS.into_iter().map(with).find(|status| status.code == code);
    let status = match code {
        409 if subject.verb == "create" => with(Reason::AlreadyExists),
        429 => with(Reason::TooManyRequests).retry_after(1),
        _ => usual.unwrap_or_else(|| Status { code, ..with(Reason::Unknown) }),
    };
    status.about(Qualified { name: &subject.resource, group: &subject.group }, &subject.name)
}
