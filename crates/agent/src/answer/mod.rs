//! What an operation gives, and the one way from there to text: redact, limit, encode.

mod doc;
mod format;
mod limit;
pub mod toon;

use coracle_object::Text;
pub(crate) use doc::record;
pub use doc::{Doc, Fields};
pub(crate) use format::Format;
pub(crate) use limit::CUT;

use crate::call::Call;
use crate::error::{Code, Error};

/// Given how many rows of a list are shown, the words of the command that shows the rest, if there is any.
type Resume = Box<dyn Fn(usize) -> Option<String>>;

#[derive(Default)]
pub(crate) struct Answer {
    fields: Fields,
    resumes: Vec<(Text, Resume)>,
    next: Vec<String>,
    format: Option<Format>,
    /// Lists lose their first rows, as a log should.
    keeps_tail: bool,
    reveals_secrets: bool,
    pub(crate) exit_status: u8,
}

impl Answer {
    /// Blank fields are left out.
    pub(crate) fn of(record: Doc) -> Self {
        Self { fields: record.without_blanks().into_fields(), ..Self::default() }
    }

    /// An object, whose blank fields are part of it.
    pub(crate) fn exactly(record: Doc) -> Self {
        Self { fields: record.into_fields(), ..Self::default() }
    }

    /// Text that is printed as it is.
    pub(crate) fn lines(text: &str) -> Self {
        Self::default().with("lines", Doc::from_iter(text.lines())).formatted(Format::Lines)
    }

    pub(crate) fn with(mut self, key: &str, value: impl Into<Doc>) -> Self {
        self.fields.push((key.into(), value.into()));
        self
    }

    pub(crate) fn and(mut self, record: Doc) -> Self {
        self.fields.extend(record.without_blanks().into_fields());
        self
    }

    pub(crate) fn resumed(mut self, key: &str, resume: impl Fn(usize) -> Option<String> + 'static) -> Self {
        self.resumes.push((key.into(), Box::new(resume)));
        self
    }

    /// The words of commands that lead on.
    pub(crate) fn next(mut self, words: impl IntoIterator<Item = String>) -> Self {
        self.next.extend(words);
        self
    }

    pub(crate) fn formatted(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    pub(crate) fn keeping_tail(self) -> Self {
        Self { keeps_tail: true, ..self }
    }

    pub(crate) fn revealing(self, reveals_secrets: bool) -> Self {
        Self { reveals_secrets, ..self }
    }

    pub(crate) fn failing_if(self, has_failed: bool) -> Self {
        Self { exit_status: has_failed.into(), ..self }
    }

    pub(crate) fn failure(call: &Call, error: &Error) -> Self {
        let fix = call.hint(error.fix.as_deref().unwrap_or(error.code.usual_fix()));
        let described = record! {
            "code": error.code.to_string(),
            "message": &error.message,
            "upstreamStatus": error.status,
            "retryable": error.code.is_retryable(),
            "fix": fix,
        };
        let exit_status = if error.code == Code::Usage { 2 } else { 1 };
        Self { exit_status, ..Self::default().with("error", described.without_blanks()) }
    }

    pub(crate) fn render(mut self, call: &Call) -> String {
        for (key, value) in &mut self.fields {
            call.redactor.answer(key, value, self.reveals_secrets);
        }
        let format = if call.flags.json { Format::Json } else { self.format.unwrap_or(Format::Toon) };
        limit::fit(&self, call, format)
    }
}
