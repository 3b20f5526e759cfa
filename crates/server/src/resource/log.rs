//! A pod's log.

use bytes::Bytes;
use coracle_api::core::v1::PodLogOptionsDraft;
use coracle_object::{Problem, Qualified, Status, time};
use coracle_registry::{Log, Request};
use futures_util::{StreamExt, stream};

use crate::handle::Call;
use crate::response::{self, Response};

const TEXT: &str = "text/plain";

impl Call<'_> {
    pub(super) fn log(&self, request: &Request<'_>) -> Result<Response, Status> {
        let Log { content, end } = self.server.registry.log(request, self.log_options(request.name)?.view())?;
        let Some(end) = end else { return Ok(response::whole(200, TEXT, content)) };
        let silence = stream::once(end).filter_map(|()| async { None });
        Ok(response::streamed(TEXT, stream::iter([Ok(Bytes::from(content))]).chain(silence)))
    }

    fn log_options(&self, pod: &str) -> Result<PodLogOptionsDraft, Status> {
        let (query, mut options) = (self.query, PodLogOptionsDraft::new());
        let (tail, limit) = (query.integer("tailLines")?, query.integer("limitBytes")?);
        let (since_seconds, since_time) = (query.integer("sinceSeconds")?, query.get("sinceTime"));
        let since_time = since_time.map(|text| {
            time::parse(text).ok_or_else(|| Status::bad_request(format_args!("sinceTime must be a time, not {text:?}")))
        });
        let since_time = since_time.transpose()?;

        let at_least = |field: &str, value: Option<i64>, least| {
            value
                .filter(|value| *value < least)
                .map(|value| Problem::invalid(field, value, format!("must be at least {least}")))
        };
        let problems = [
            at_least("tailLines", tail, 0),
            at_least("limitBytes", limit, 1),
            at_least("sinceSeconds", since_seconds, 1),
            since_seconds.and(since_time).map(|_| Problem::forbidden("", "give sinceSeconds or sinceTime, not both")),
        ];
        if let problems @ [_, ..] = &Vec::from_iter(problems.into_iter().flatten())[..] {
            return Err(Status::invalid(Qualified { name: "PodLogOptions", group: "" }, pod, problems));
        }
        options.container().set(query.get("container"));
        options.follow().set(query.flag("follow"));
        options.previous().set(query.flag("previous"));
        options.timestamps().set(query.flag("timestamps"));
        options.tail_lines().set(tail);
        options.limit_bytes().set(limit);
        options.since_seconds().set(since_seconds);
        options.since_time().set(since_time);
        Ok(options)
    }
}
