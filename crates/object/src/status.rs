//! The API's one error type. The frames of its messages are protocol: clients and their test suites match on them.

use std::collections::HashSet;
use std::fmt::{self, Display};

use crate::{Map, Problem, Text, Value, map};

/// Why a request was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    pub code: u16,
    pub reason: Reason,
    pub message: String,
    pub details: Option<Box<Details>>,
    /// See [`Status::relayed`].
    pub relayed_reason: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Upstream gives no reason for some failures.
    Unknown,
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    NotAcceptable,
    AlreadyExists,
    Conflict,
    Expired,
    RequestEntityTooLarge,
    UnsupportedMediaType,
    Invalid,
    TooManyRequests,
    InternalError,
    ServiceUnavailable,
    Timeout,
}

impl Reason {
    fn code(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::NotAcceptable => 406,
            Self::AlreadyExists | Self::Conflict => 409,
            Self::Expired => 410,
            Self::RequestEntityTooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::Invalid => 422,
            Self::TooManyRequests => 429,
            Self::Unknown | Self::InternalError => 500,
            Self::ServiceUnavailable => 503,
            Self::Timeout => 504,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    pub name: Text,
    pub group: Text,
    /// A kind or a resource, whichever the message names.
    pub kind: Text,
    pub uid: Text,
    pub causes: Vec<Cause>,
    pub retry_after_seconds: i32,
    /// For a list whose snapshot is gone: a token that goes on from the same place in the present one.
    pub continue_token: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: Text,
    pub message: String,
    pub field: String,
}

/// A kind or a resource with its group: `Deployment.apps`, `deployments.apps`, `pods`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Qualified<'a> {
    pub name: &'a str,
    pub group: &'a str,
}

impl Display for Qualified<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

impl Status {
    pub fn new(reason: Reason, message: impl Display) -> Self {
        Self { code: reason.code(), reason, message: message.to_string(), details: None, relayed_reason: None }
    }

    /// A refusal by another program. Clients are told its reason, but code here never takes that for its own: a retry
    /// that a webhook's `Conflict` set off would never end.
    pub fn relayed(code: u16, reason: &str, message: impl Display) -> Self {
        Self { code, relayed_reason: Some(reason.into()), ..Self::new(Reason::Unknown, message) }
    }

    pub fn is_relayed(&self) -> bool {
        self.relayed_reason.is_some()
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(Reason::BadRequest, message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(Reason::RequestEntityTooLarge, format_args!("Request entity too large: {message}"))
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(Reason::InternalError, format_args!("Internal error occurred: {cause}")).with_cause("", "", cause)
    }

    pub fn not_found(resource: Qualified<'_>, name: &str) -> Self {
        Self::new(Reason::NotFound, format_args!("{resource} {name:?} not found")).about(resource, name)
    }

    pub fn already_exists(resource: Qualified<'_>, name: &str) -> Self {
        Self::new(Reason::AlreadyExists, format_args!("{resource} {name:?} already exists")).about(resource, name)
    }

    pub fn conflict(resource: Qualified<'_>, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(Reason::Conflict, message).about(resource, name)
    }

    pub fn forbidden(resource: Qualified<'_>, name: &str, why: impl Display) -> Self {
        let message = match (resource.name, name) {
            ("", _) => format!("forbidden: {why}"),
            (_, "") => format!("{resource} is forbidden: {why}"),
            _ => format!("{resource} {name:?} is forbidden: {why}"),
        };
        Self::new(Reason::Forbidden, message).about(resource, name)
    }

    pub fn invalid(kind: Qualified<'_>, name: &str, problems: &[Problem]) -> Self {
        let cause = |problem: &Problem| Cause {
            reason: Text::new_static(problem.kind.cause()),
            message: problem.body(),
            field: problem.field.clone(),
        };
        let causes: Vec<Cause> = problems.iter().map(cause).collect();
        let mut seen = HashSet::new();
        let distinct = causes.iter().filter(|cause| seen.insert((&cause.field, &cause.message)));
        let listed: Vec<String> = distinct.map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
        let listed = if let [one] = &listed[..] { one.clone() } else { format!("[{}]", listed.join(", ")) };
        let mut status = Self::new(Reason::Invalid, format!("{kind} {name:?} is invalid: {listed}")).about(kind, name);
        status.details_mut().causes = causes;
        status
    }

    pub fn about(mut self, kind: Qualified<'_>, name: &str) -> Self {
        let details = self.details_mut();
        (details.name, details.group, details.kind) = (name.into(), kind.group.into(), kind.name.into());
        self
    }

    pub fn with_cause(mut self, reason: &'static str, field: &str, message: impl Display) -> Self {
        self.details_mut().causes.push(Cause {
            reason: Text::new_static(reason),
            message: message.to_string(),
            field: field.into(),
        });
        self
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == reason)
    }

    pub fn retry_after(mut self, seconds: i32) -> Self {
        self.details_mut().retry_after_seconds = seconds;
        self
    }

    pub fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    /// The fields of a `Status` object.
    pub fn to_map(&self) -> Map {
        let reason = match self.reason {
            Reason::Unknown => self.relayed_reason.as_deref().unwrap_or_default().to_owned(),
            known => format!("{known:?}"),
        };
        let mut status = map! { "status": "Failure", "message": &*self.message, "reason": reason, "code": self.code };
        if let Some(details) = &self.details {
            status.insert("details", details.to_map());
            status.insert("metadata", map! { "continue": &*details.continue_token });
        }
        status
    }
}

impl Details {
    pub fn to_map(&self) -> Map {
        let causes = self.causes.iter().map(|cause| {
            map! { "reason": cause.reason.clone(), "message": &*cause.message, "field": &*cause.field }
        });
        map! {
            "name": self.name.clone(), "group": self.group.clone(), "kind": self.kind.clone(), "uid": self.uid.clone(),
            "causes": causes.collect::<Value>(), "retryAfterSeconds": self.retry_after_seconds,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_lists_each_problem_once() {
        let kind = Qualified { name: "Deployment", group: "apps" };
        let (negative, missing) =
            (Problem::invalid("spec.replicas", -1, "too few"), Problem::required("spec.selector", ""));
        assert_eq!(
            Status::invalid(kind, "web", &[missing.clone(), missing.clone()]).message,
            r#"Deployment.apps "web" is invalid: spec.selector: Required value"#
        );
        assert_eq!(
            Status::invalid(kind, "web", &[negative, missing]).message,
            r#"Deployment.apps "web" is invalid: [spec.replicas: Invalid value: -1: too few, spec.selector: Required value]"#
        );
    }
}
