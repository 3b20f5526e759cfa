//! Failures, each with a code that a program can act on.

use std::fmt::{self, Display};

use coracle_client::remote::Refusal;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    Usage,
    InputNotFound,
    InputInvalid,
    ConfigInvalid,
    ConfigNotFound,
    ConfigInsecure,
    ProfileAmbiguous,
    ProfileNotFound,
    AuthRequired,
    AccessDenied,
    AuthHelperUnavailable,
    BadRequest,
    ResourceNotFound,
    ResourceExpired,
    ResourceConflict,
    ApiUnavailable,
    SchemaUnavailable,
    UpstreamTimeout,
    UpstreamInvalid,
    UpstreamFailed,
    SelectionLimit,
    TransferLimit,
    Cancelled,
    ReadOnly,
    CapabilityUnavailable,
    EffectUnclassified,
    LocalTerminalRequired,
    ApprovalRequired,
    RequestNotFound,
    RequestUnreadable,
    RequestClaimed,
    PreviewExpired,
    PreviewMismatch,
    PreviewStale,
    PreviewTargetAbsent,
    PathRefused,
    ArchiveRefused,
    WorkspaceChanged,
    LocalFailure,
}

impl Code {
    pub fn says(self, message: impl Display) -> Error {
        Error { code: self, message: message.to_string(), fix: None, status: None }
    }

    pub(crate) fn is_retryable(self) -> bool {
        matches!(self, Self::ApiUnavailable | Self::UpstreamTimeout | Self::UpstreamFailed | Self::RequestClaimed)
    }

    /// What to run when nothing more particular is known.
    pub(crate) fn usual_fix(self) -> &'static str {
        match self {
            Self::AccessDenied => "auth can-i --list",
            Self::ReadOnly | Self::CapabilityUnavailable => "auth status",
            Self::ProfileAmbiguous | Self::ProfileNotFound => "profile list",
            Self::ResourceNotFound | Self::ResourceExpired | Self::SelectionLimit => "help get",
            Self::BadRequest | Self::InputInvalid => "explain <type>.<field>",
            Self::ResourceConflict => "describe <type>/<name>",
            Self::SchemaUnavailable => "api-resources",
            Self::RequestNotFound | Self::RequestUnreadable | Self::RequestClaimed | Self::PreviewExpired => "plans",
            Self::PreviewMismatch | Self::PreviewStale | Self::PreviewTargetAbsent | Self::WorkspaceChanged => "plans",
            Self::PathRefused | Self::ArchiveRefused | Self::TransferLimit => "help cp",
            Self::Usage | Self::InputNotFound | Self::EffectUnclassified | Self::LocalTerminalRequired => "help",
            _ => "doctor",
        }
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The words of a command that leads on.
    pub(crate) fix: Option<String>,
    /// The HTTP status, if the server refused.
    pub(crate) status: Option<u16>,
}

impl Error {
    pub(crate) fn fixed_by(self, words: impl Into<String>) -> Self {
        Self { fix: Some(words.into()), ..self }
    }

    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    fn refused(status: u16, reason: &str, message: &str) -> Self {
        // The route guard gives one of our codes as its reason.
        if let Ok(code) = serde_json::from_value::<Code>(reason.into()) {
            return code.says(message);
        }
        let code = match status {
            401 => Code::AuthRequired,
            403 => Code::AccessDenied,
            404 => Code::ResourceNotFound,
            409 => Code::ResourceConflict,
            410 => Code::ResourceExpired,
            429 | 503 => Code::ApiUnavailable,
            408 | 504 => Code::UpstreamTimeout,
            400..500 => Code::BadRequest,
            500.. => Code::UpstreamFailed,
            _ => Code::UpstreamInvalid,
        };
        Self { status: Some(status), ..code.says(without_long_values(message)) }
    }
}

/// A server may quote a whole object, secrets and all, before it says what is wrong with it.
fn without_long_values(message: &str) -> String {
    const LEAD: &str = "Invalid value: ";
    const LONGEST: usize = 120;
    // After this complaint, the further lines are a diff of the object.
    let complaint = message.lines().next().filter(|line| line.contains("updates may not change fields"));
    let (mut kept, mut rest) = (String::new(), complaint.unwrap_or(message));
    while let Some((before, value)) = rest.split_once(LEAD) {
        let length = length_of_value(value).filter(|length| *length > LONGEST);
        kept.extend([before, LEAD, &length.map(|length| format!("<{length} bytes>")).unwrap_or_default()]);
        rest = &value[length.unwrap_or(0)..];
    }
    kept + rest
}

/// Of the JSON, or the text in Go's quotes, that this begins with.
fn length_of_value(text: &str) -> Option<usize> {
    if let Some(inside) = text.strip_prefix('"') {
        let mut is_escaped = false;
        let is_end = |byte: u8| {
            let was_escaped = std::mem::take(&mut is_escaped);
            is_escaped = !was_escaped && byte == b'\\';
            !was_escaped && byte == b'"'
        };
        return inside.bytes().position(is_end).map(|end| end + 2);
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast_ref::<Refusal>() {
            Some(refusal) => Self::refused(refusal.code, &refusal.reason, &refusal.message),
            None => Code::ApiUnavailable.says(format_args!("no answer from the cluster: {error:#}")),
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::refused(status.code, &status.reason, &status.message),
            other => coracle_client::remote::plain(other).into(),
        }
    }
}

pub(crate) fn usage(message: impl Display) -> Error {
    Code::Usage.says(message)
}

/// For `map_err` on work with a local file.
pub(crate) fn at_file<E: Display>(path: &std::path::Path) -> impl Fn(E) -> Error {
    move |cause| Code::LocalFailure.says(format_args!("{}: {cause}", path.display()))
}
