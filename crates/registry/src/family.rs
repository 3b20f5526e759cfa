//! Kinds that are served in more than one version.

use coracle_kinds::{Conversion, Kind, Type};
use coracle_merge::Versions;
use coracle_object::schema::Record;
use coracle_object::{Map, Oddities};

pub(crate) struct Family(Vec<Member>);

struct Member {
    type_: Type,
    conversion: Option<Conversion>,
}

impl Family {
    pub(crate) fn of(kind: &Kind, all: &[Kind]) -> Option<Self> {
        let members = all.iter().filter(|other| other.hub() == kind.hub());
        let member = |kind: &Kind| Member { type_: kind.type_.clone(), conversion: kind.conversion.clone() };
        Some(Self(members.map(member).collect())).filter(|family| family.0.len() > 1)
    }

    fn member(&self, api_version: &str) -> Option<&Member> {
        self.0.iter().find(|member| member.type_.meta().api_version == api_version)
    }
}

impl Versions for Family {
    fn record(&self, api_version: &str) -> Option<&Record> {
        self.member(api_version).map(|member| member.type_.record())
    }

    fn convert(&self, object: &Map, from: &str, to: &str) -> Map {
        let (Some(from), Some(to)) = (self.member(from), self.member(to)) else { return object.clone() };
        // One that does not conform is refused when the pipeline gets it back.
        let conformed = from.type_.conform(&object.clone().into(), &mut Oddities::default());
        let object = conformed.unwrap_or_else(|_| object.clone());
        let stored = from.conversion.as_ref().map_or(object.clone(), |conversion| (conversion.to_stored)(&object));
        to.conversion.as_ref().map_or(stored.clone(), |conversion| (conversion.from_stored)(&stored))
    }
}
