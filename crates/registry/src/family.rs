//! Kinds that are served in more than one version.

use coracle_kinds::{Conversion, Kind};
use coracle_merge::Versions;
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Oddities, conform_record};

pub(crate) struct Family(Vec<Member>);

struct Member {
    api_version: &'static str,
    record: &'static Record,
    conversion: Option<Conversion>,
}

impl Family {
    pub(crate) fn of(kind: &Kind, all: &[Kind]) -> Option<Self> {
        let members = all.iter().filter(|other| std::ptr::eq(other.stored_record(), kind.stored_record()));
        let member = |kind: &Kind| Member {
            api_version: kind.type_meta.api_version,
            record: kind.record,
            conversion: kind.conversion,
        };
        Some(Self(members.map(member).collect())).filter(|family| family.0.len() > 1)
    }

    fn member(&self, api_version: &str) -> Option<&Member> {
        self.0.iter().find(|member| member.api_version == api_version)
    }
}

impl Versions for Family {
    fn record(&self, api_version: &str) -> Option<&Record> {
        self.member(api_version).map(|member| member.record)
    }

    fn convert(&self, object: &Map, from: &str, to: &str) -> Map {
        let (Some(from), Some(to)) = (self.member(from), self.member(to)) else { return object.clone() };
        // One that does not conform is refused when the pipeline gets it back.
        let conformed = conform_record(&object.clone().into(), &Link::Static(from.record), &mut Oddities::default());
        let object = conformed.unwrap_or_else(|_| object.clone());
        let stored = from.conversion.map_or(object.clone(), |conversion| (conversion.to_stored)(&object));
        to.conversion.map_or(stored.clone(), |conversion| (conversion.from_stored)(&stored))
    }
}
