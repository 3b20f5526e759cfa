//! The columns that `kubectl get` prints.

use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_api::{Shape, View};
use coracle_object::time::{self, Precision};
use coracle_object::{Map, Text, Value};
use jiff::Timestamp;

#[derive(Clone, Debug)]
pub struct Heading {
    pub name: Text,
    /// An OpenAPI type.
    pub type_: Text,
    pub format: Text,
    pub description: Text,
    /// Above 0, the column shows only with `-o wide`.
    pub priority: i32,
}

pub struct Row {
    pub cells: Vec<Value>,
    /// The reason of its `Completed` condition, if it has one.
    pub completion: Option<&'static str>,
}

type Cell<S> = dyn Fn(View<'_, S>, Timestamp) -> Value + Send + Sync;

/// A heading, and how to fill the cells under it.
pub struct Column<S> {
    pub(crate) heading: Heading,
    pub(crate) cell: Box<Cell<S>>,
}

impl<S: Shape> Column<S> {
    /// A column whose cells depend on the present time.
    pub fn timed(name: &'static str, description: &'static str, cell: fn(View<'_, S>, Timestamp) -> String) -> Self {
        Self::new(name, "string", description, move |object, now| cell(object, now).into())
    }

    pub fn text(name: &'static str, description: &'static str, cell: fn(View<'_, S>) -> String) -> Self {
        Self::new(name, "string", description, move |object, _| cell(object).into())
    }

    pub fn integer(name: &'static str, description: &'static str, cell: fn(View<'_, S>) -> i64) -> Self {
        Self::new(name, "integer", description, move |object, _| cell(object).into())
    }

    /// Its cells are numbers or `<none>`, under a heading that calls them text.
    pub fn integer_or_none(
        name: &'static str,
        description: &'static str,
        cell: fn(View<'_, S>) -> Option<i32>,
    ) -> Self {
        Self::new(name, "string", description, move |object, _| cell(object).map_or("<none>".into(), Value::from))
    }

    pub fn boolean(name: &'static str, description: &'static str, cell: fn(View<'_, S>) -> bool) -> Self {
        Self::new(name, "boolean", description, move |object, _| cell(object).into())
    }

    fn new(
        name: &'static str,
        type_: &'static str,
        description: &'static str,
        cell: impl Fn(View<'_, S>, Timestamp) -> Value + Send + Sync + 'static,
    ) -> Self {
        let [name, type_, format, description] = [name, type_, "", description].map(Text::new_static);
        Self { heading: Heading { name, type_, format, description, priority: 0 }, cell: Box::new(cell) }
    }

    pub fn name() -> Self {
        let cell = |object: View<'_, S>| object.cast::<PartialObjectMetadata>().metadata().name().to_string();
        Self::text("Name", "The object's name.", cell).of_names()
    }

    pub fn age() -> Self {
        Self::timed("Age", "How long ago it was created.", |object, now| age(created(object), now))
    }

    pub fn created_at() -> Self {
        let cell = |object: View<'_, S>| {
            created(object).map(|at| time::format(at, Precision::Second).into()).unwrap_or_default()
        };
        Self::text("Created At", "When it was created.", cell).declared_as("date")
    }

    /// Its cells are names, which kubectl may put a kind in front of.
    pub fn of_names(mut self) -> Self {
        self.heading.format = "name".into();
        self
    }

    /// Shows only with `-o wide`.
    pub fn wide(mut self) -> Self {
        self.heading.priority = 1;
        self
    }

    /// For a column whose heading upstream gives another type than its cells have.
    pub fn declared_as(mut self, type_: &'static str) -> Self {
        self.heading.type_ = type_.into();
        self
    }
}

fn created<S: Shape>(object: View<'_, S>) -> Option<Timestamp> {
    *object.cast::<PartialObjectMetadata>().metadata().creation_timestamp()
}

/// `5m30s`, for something that began at `since`.
pub fn age(since: Option<Timestamp>, now: Timestamp) -> String {
    since.map_or_else(|| "<unknown>".to_owned(), |since| duration(now.duration_since(since).as_secs()))
}

/// A number of seconds to two or three figures.
pub fn duration(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    let in_units = |(large, large_name): (i64, char), small: Option<(i64, char)>| {
        let rest = small.map(|(small, name)| (seconds % large / small, name)).filter(|(count, _)| *count > 0);
        format!(
            "{}{large_name}{}",
            seconds / large,
            rest.map(|(count, name)| format!("{count}{name}")).unwrap_or_default()
        )
    };
    let (second, minute, hour, day, year) = ((1, 's'), (MINUTE, 'm'), (HOUR, 'h'), (DAY, 'd'), (YEAR, 'y'));
    match seconds {
        ..-1 => "<invalid>".to_owned(),
        -1 => "0s".to_owned(),
        _ if seconds < 2 * MINUTE => in_units(second, None),
        _ if seconds < 3 * HOUR => in_units(minute, (seconds < 10 * MINUTE).then_some(second)),
        _ if seconds < 2 * DAY => in_units(hour, (seconds < 8 * HOUR).then_some(minute)),
        _ if seconds < 2 * YEAR => in_units(day, (seconds < 8 * DAY).then_some(hour)),
        _ => in_units(year, (seconds < 8 * YEAR).then_some(day)),
    }
}

pub fn or_none(text: impl Into<String>) -> String {
    Some(text.into()).filter(|text| !text.is_empty()).unwrap_or_else(|| "<none>".to_owned())
}

pub fn or_unset(text: Option<&str>) -> String {
    text.unwrap_or("<unset>").to_owned()
}

/// `a,b,c`
pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

/// How many items [`abridged`] shows.
pub const ABRIDGED_ITEMS: usize = 3;

/// `a,b,c + 2 more...`, for a list of `count` that begins with `items`.
pub fn abridged<T: ToString>(items: impl IntoIterator<Item = T>, count: usize) -> String {
    let shown = joined(items.into_iter().take(ABRIDGED_ITEMS));
    if count > ABRIDGED_ITEMS { format!("{shown} + {} more...", count - ABRIDGED_ITEMS) } else { shown }
}

/// `app=web,tier=gold`, or `<none>`.
pub fn labels(labels: &Map) -> String {
    or_none(joined(labels.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_lose_detail_as_they_grow() {
        let cases = [(-2, "<invalid>"), (119, "119s"), (120, "2m"), (599, "9m59s"), (10_799, "179m"), (10_860, "3h1m")];
        let longer = [(172_799, "47h"), (176_400, "2d1h"), (700_000, "8d"), (63_158_400, "2y1d"), (300_000_000, "9y")];
        for (seconds, printed) in cases.into_iter().chain(longer) {
            assert_eq!(duration(seconds), printed);
        }
    }
}
