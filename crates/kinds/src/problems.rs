//! The vocabulary of validation. A rule names a field by reading it; its path and value come along.

use std::fmt::Display;
use std::hash::Hash;
use std::ops::RangeInclusive;

use coracle_api::{At, Entries, Items, Located, Place, Read};
use coracle_object::{Problem, ProblemKind, Value};

use crate::seen::Seen;

/// All that is wrong with an object.
#[derive(Debug, Default)]
pub struct Problems {
    found: Vec<Problem>,
    excused: Vec<Problem>,
}

impl Problems {
    /// No more are listed than this, so that a refusal cannot be much larger than the request.
    pub const LIMIT: usize = 1000;
    const PATH_BYTES: usize = 4096;

    pub fn len(&self) -> usize {
        self.found.len()
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn as_slice(&self) -> &[Problem] {
        &self.found
    }

    /// What would be wrong, had the update not left it as it was. The client is warned of these.
    pub fn excused(&self) -> &[Problem] {
        &self.excused
    }

    pub fn excuse(&mut self, problems: Vec<Problem>) {
        self.excused.extend(problems);
    }

    pub fn extend(&mut self, problems: impl IntoIterator<Item = Problem>) {
        problems.into_iter().for_each(|problem| self.push(problem));
    }

    pub fn push(&mut self, mut problem: Problem) {
        if self.found.len() < Self::LIMIT {
            // One long key may be in the path of every problem.
            problem.field.truncate(problem.field.floor_char_boundary(Self::PATH_BYTES));
            problem.field.shrink_to_fit();
            self.found.push(problem);
        }
    }

    /// Past the limit nothing is copied or printed, as one large value may be at fault in any number of places.
    #[cold]
    fn report(&mut self, kind: ProblemKind, place: Place<'_>, value: &dyn Fn() -> Option<Value>, detail: &dyn Display) {
        if self.found.len() < Self::LIMIT {
            let value = value().map(Problem::abridge);
            self.push(Problem { kind, field: place.to_string(), value, detail: detail.to_string() });
        }
    }

    /// Reports the field if it is unset or empty. Otherwise the checks that follow apply to it.
    #[inline]
    pub fn require<'a, F: Presence<'a>>(&mut self, field: F) -> Check<'_, F::Present> {
        let present = field.if_present();
        if present.is_none() {
            self.report(ProblemKind::Required, field.location(), &|| None, &"");
        }
        Check { problems: self, subject: present }
    }

    /// The checks that follow apply only if the field is set and not empty.
    #[inline]
    pub fn optional<'a, F: Presence<'a>>(&mut self, field: F) -> Check<'_, F::Present> {
        Check { problems: self, subject: field.if_present() }
    }

    /// The checks that follow apply whatever the field holds.
    #[inline]
    pub fn always<F>(&mut self, field: F) -> Check<'_, F> {
        Check { problems: self, subject: Some(field) }
    }

    /// Reports the field if it is set and not empty.
    pub fn forbid<'a>(&mut self, field: impl Presence<'a>, detail: impl Display) {
        if field.if_present().is_some() {
            self.forbidden(field, detail);
        }
    }

    pub fn immutable<'a, F: Located<'a> + PartialEq>(&mut self, new: F, old: F) {
        if new != old {
            self.invalid(new, "field is immutable");
        }
    }

    /// Reports each field whose value an earlier one had.
    pub fn unique<'a, T: Copy + Eq + Hash + Into<Value>>(&mut self, fields: impl IntoIterator<Item = At<'a, T>>) {
        let mut seen = Seen::new();
        fields.into_iter().filter(|field| !seen.insert(field.get())).for_each(|field| self.duplicate(field));
    }

    pub fn required<'a>(&mut self, at: impl Located<'a>, detail: impl Display) {
        self.report(ProblemKind::Required, at.location(), &|| None, &detail);
    }

    pub fn forbidden<'a>(&mut self, at: impl Located<'a>, detail: impl Display) {
        self.report(ProblemKind::Forbidden, at.location(), &|| None, &detail);
    }

    pub fn invalid<'a>(&mut self, at: impl Located<'a>, detail: impl Display) {
        self.report(ProblemKind::Invalid, at.location(), &|| at.shown(), &detail);
    }

    pub fn unsupported<'a>(&mut self, at: impl Located<'a>, supported: &[&str]) {
        self.push(Problem::unsupported(at.location().to_string(), at.shown(), supported));
    }

    pub fn duplicate<'a>(&mut self, at: impl Located<'a>) {
        self.report(ProblemKind::Duplicate, at.location(), &|| at.shown(), &"");
    }

    pub fn not_found<'a>(&mut self, at: impl Located<'a>) {
        self.report(ProblemKind::NotFound, at.location(), &|| at.shown(), &"");
    }

    pub fn too_long<'a>(&mut self, at: impl Located<'a>, most: usize) {
        self.report(ProblemKind::TooLong, at.location(), &|| None, &format_args!("may not be more than {most} bytes"));
    }

    pub fn too_many<'a>(&mut self, at: impl Located<'a>, count: usize, most: usize) {
        let detail = format_args!("must have at most {most} item{}", if most == 1 { "" } else { "s" });
        self.report(ProblemKind::TooMany, at.location(), &|| Some(Value::Int(count as i64)), &detail);
    }
}

/// A field that may be unset or empty.
pub trait Presence<'a>: Located<'a> {
    type Present;

    fn if_present(self) -> Option<Self::Present>;
}

impl<'a, T: Copy + Into<Value>> Presence<'a> for At<'a, Option<T>> {
    type Present = At<'a, T>;

    #[inline]
    fn if_present(self) -> Option<At<'a, T>> {
        self.present()
    }
}

macro_rules! present_unless {
    ($(impl$(<$parameter:ident>)? for $field:ty: $is_absent:expr;)*) => {$(
        impl<'a $(, $parameter: Read<'a>)?> Presence<'a> for $field {
            type Present = Self;

            #[inline]
            fn if_present(self) -> Option<Self> {
                let is_absent: fn(Self) -> bool = $is_absent;
                (!is_absent(self)).then_some(self)
            }
        }
    )*};
}

present_unless! {
    impl for At<'a, &'a str>: |text| text.is_empty();
    impl for At<'a, bool>: |flag| !*flag;
    impl for At<'a, i32>: |number| number == 0;
    impl for At<'a, i64>: |number| number == 0;
    impl<T> for Items<'a, T>: Items::is_empty;
    impl<T> for Entries<'a, T>: Entries::is_empty;
}

/// A chain of checks on one field. Each reports for itself, so one field may have several problems.
pub struct Check<'p, F> {
    problems: &'p mut Problems,
    subject: Option<F>,
}

impl<F: Copy> Check<'_, F> {
    /// The field, if the checks apply to it.
    pub fn get(self) -> Option<F> {
        self.subject
    }

    /// Goes on with a rule of its own.
    #[inline]
    pub fn then(self, rule: impl FnOnce(F, &mut Problems)) -> Self {
        if let Some(subject) = self.subject {
            rule(subject, self.problems);
        }
        self
    }
}

impl<'a, T: Copy + Into<Value>> Check<'_, At<'a, T>> {
    /// Invalid if `parse` fails, for the reason that it gives.
    #[inline]
    pub fn check<U, E: Display>(self, parse: impl FnOnce(T) -> Result<U, E>) -> Self {
        self.then(|field, problems| {
            if let Err(flaw) = parse(field.get()) {
                problems.invalid(field, flaw);
            }
        })
    }

    /// Invalid unless `holds`.
    #[inline]
    pub fn must(self, holds: impl FnOnce(T) -> bool, detail: impl Display) -> Self {
        self.check(|value| if holds(value) { Ok(()) } else { Err(detail) })
    }
}

impl<'a, T: Copy + Into<Value> + PartialOrd + Default + Display> Check<'_, At<'a, T>> {
    pub fn non_negative(self) -> Self {
        self.must(|number| number >= T::default(), "must be greater than or equal to 0")
    }

    pub fn positive(self) -> Self {
        self.must(|number| number > T::default(), "must be greater than 0")
    }

    pub fn within(self, range: RangeInclusive<T>) -> Self {
        let (least, most) = (range.start(), range.end());
        self.must(|number| range.contains(&number), format_args!("must be between {least} and {most}, inclusive"))
    }
}

impl<'a> Check<'_, At<'a, &'a str>> {
    pub fn one_of(self, supported: &[&str]) -> Self {
        self.then(|text, problems| {
            if !supported.contains(&text) {
                problems.unsupported(text, supported);
            }
        })
    }

    pub fn max_bytes(self, most: usize) -> Self {
        self.then(|text, problems| {
            if text.len() > most {
                problems.too_long(text, most);
            }
        })
    }
}

impl<'a, T: Read<'a>> Check<'_, Items<'a, T>> {
    pub fn max_items(self, most: usize) -> Self {
        self.then(|items, problems| {
            if items.len() > most {
                problems.too_many(items, items.len(), most);
            }
        })
    }

    /// Goes on with a rule for each item.
    pub fn each(self, mut rule: impl FnMut(T, &mut Problems)) -> Self {
        self.then(|items, problems| items.iter().for_each(|item| rule(item, problems)))
    }
}

/// What a client is told of a write that succeeds all the same.
#[derive(Clone, Debug, Default)]
pub struct Warnings(Vec<String>);

impl Warnings {
    /// No more are sent than this, since each is a header, and Python's client takes only 100 of those in all.
    pub const LIMIT: usize = 80;

    pub fn say(&mut self, warning: impl Display) {
        if self.0.len() < Self::LIMIT {
            let warning = warning.to_string();
            if !self.0.contains(&warning) {
                self.0.push(warning);
            }
        }
    }

    pub fn about<'a>(&mut self, at: impl Located<'a>, detail: impl Display) {
        self.say(format_args!("{}: {detail}", at.location()));
    }

    pub fn as_slice(&self) -> &[String] {
        &self.0
    }
}
