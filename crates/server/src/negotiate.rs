//! Chooses the form of a reply from the `Accept` header.

use coracle_kinds::Type;
use coracle_object::{Reason, Status};
use http::header;
use http::request::Parts;

use crate::query::Query;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Media {
    Json,
    Yaml,
    Protobuf,
}

impl Media {
    const ALL: [Self; 3] = [Self::Json, Self::Yaml, Self::Protobuf];

    pub(crate) const WITHOUT_PROTOBUF: &str = "application/json, application/yaml";

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Yaml => "application/yaml",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }

    pub(crate) fn named(essence: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|media| essence.eq_ignore_ascii_case(media.content_type()))
    }

    pub(crate) fn listed() -> String {
        Self::ALL.map(Self::content_type).join(", ")
    }
}

/// A media type without its parameters.
pub(crate) fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}

/// One of the things that a client accepts.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a>(&'a str);

impl<'a> Offer<'a> {
    pub(crate) fn essence(self) -> &'a str {
        essence(self.0)
    }

    pub(crate) fn media(self) -> Option<Media> {
        if matches!(self.essence(), "*/*" | "application/*" | "*") {
            Some(Media::Json)
        } else {
            Media::named(self.essence())
        }
    }

    pub(crate) fn parameter(self, name: &str) -> Option<&'a str> {
        let pairs = self.0.split(';').filter_map(|parameter| parameter.split_once('='));
        pairs.into_iter().find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    }

    /// The group, version and kind that the reply is to be turned into, if any.
    pub(crate) fn conversion(self) -> Option<[&'a str; 3]> {
        let parts = ["g", "v", "as"].map(|name| self.parameter(name));
        parts.iter().any(Option::is_some).then(|| parts.map(Option::unwrap_or_default))
    }
}

/// What the client accepts, best first.
pub(crate) fn offers(head: &Parts) -> Vec<Offer<'_>> {
    let accept = head.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).filter(|text| !text.is_empty());
    let mut offers: Vec<_> = accept.unwrap_or("*/*").split(',').map(Offer).collect();
    let quality = |offer: &Offer<'_>| offer.parameter("q").map_or(1.0, |quality| quality.parse().unwrap_or(0.0_f32));
    let vagueness = |offer: &Offer<'_>| offer.essence().matches('*').count();
    offers.sort_by(|a, b| quality(b).total_cmp(&quality(a)).then(vagueness(a).cmp(&vagueness(b))));
    offers
}

/// What is shown of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aspect {
    Whole,
    Metadata,
    MetadataList,
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form {
    pub(crate) media: Media,
    pub(crate) aspect: Aspect,
    /// The version of any aspect but the whole.
    pub(crate) meta_version: &'static str,
    pub(crate) is_pretty: bool,
}

impl Form {
    pub(crate) const JSON: Self =
        Self { media: Media::Json, aspect: Aspect::Whole, meta_version: "meta.k8s.io/v1", is_pretty: false };

    pub(crate) fn negotiate(head: &Parts, query: &Query<'_>) -> Result<Self, Status> {
        let form = offers(head).into_iter().find_map(Self::of).ok_or_else(|| not_acceptable(&Media::listed()))?;
        Ok(form.spaced_for(head, query))
    }

    /// A custom kind has no protobuf, though its metadata does.
    pub(crate) fn negotiate_for(head: &Parts, query: &Query<'_>, type_: &Type) -> Result<Self, Status> {
        if type_.message().is_some() {
            return Self::negotiate(head, query);
        }
        let mut forms = offers(head).into_iter().filter_map(Self::of);
        let form = forms.find(|form| (form.media, form.aspect) != (Media::Protobuf, Aspect::Whole));
        Ok(form.ok_or_else(|| not_acceptable(Media::WITHOUT_PROTOBUF))?.spaced_for(head, query))
    }

    /// For a reply that has no schema, and so neither protobuf nor another aspect.
    pub(crate) fn for_plain_value(head: &Parts, query: &Query<'_>) -> Result<Self, Status> {
        let mut forms = offers(head).into_iter().filter_map(Self::of);
        let form = forms.find(|form| form.media != Media::Protobuf && form.aspect == Aspect::Whole);
        Ok(form.ok_or_else(|| not_acceptable(Media::WITHOUT_PROTOBUF))?.spaced_for(head, query))
    }

    /// For a reply that has one aspect: the best offer that asks for just this `conversion`.
    pub(crate) fn with_conversion(head: &Parts, query: &Query<'_>, conversion: Option<[&str; 3]>) -> Option<Self> {
        let media = offers(head).into_iter().filter(|offer| offer.conversion() == conversion).find_map(Offer::media)?;
        Some(Self { media, ..Self::JSON }.spaced_for(head, query))
    }

    fn spaced_for(self, head: &Parts, query: &Query<'_>) -> Self {
        let agent = head.headers.get(header::USER_AGENT).map_or(&[][..], |agent| agent.as_bytes());
        let is_person = [&b"curl"[..], b"Wget", b"Mozilla"].iter().any(|start| agent.starts_with(start));
        let asked = query.get("pretty").filter(|text| !text.is_empty());
        Self {
            is_pretty: asked.map_or(is_person, |text| matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE")),
            ..self
        }
    }

    fn of(offer: Offer<'_>) -> Option<Self> {
        let media = offer.media()?;
        let Some([group, version, kind]) = offer.conversion() else { return Some(Self { media, ..Self::JSON }) };
        let aspect = match kind {
            "Table" if media != Media::Protobuf => Aspect::Table,
            "PartialObjectMetadata" => Aspect::Metadata,
            "PartialObjectMetadataList" => Aspect::MetadataList,
            _ => return None,
        };
        let mut versions = ["meta.k8s.io/v1", "meta.k8s.io/v1beta1"].into_iter();
        let meta_version = versions.find(|known| known.split_once('/') == Some((group, version)))?;
        Some(Self { media, aspect, meta_version, is_pretty: false })
    }
}

pub(crate) fn not_acceptable(available: &str) -> Status {
    Status::new(Reason::NotAcceptable, format_args!("only the following media types are accepted: {available}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_offer_that_can_be_met_wins() {
        let protobuf = Media::Protobuf.content_type();
        for (accept, want) in [
            (String::new(), Some((Media::Json, Aspect::Whole))),
            (format!("*/*, {protobuf}"), Some((Media::Protobuf, Aspect::Whole))),
            ("application/json;q=0.5, application/yaml".into(), Some((Media::Yaml, Aspect::Whole))),
            (
                format!("{protobuf};as=Table;g=meta.k8s.io;v=v1,application/json; as=Table;v=v1;g=meta.k8s.io"),
                Some((Media::Json, Aspect::Table)),
            ),
            ("application/json;as=Table;v=v9;g=meta.k8s.io,text/html".into(), None),
        ] {
            let (head, ()) = http::Request::builder().header("accept", &accept).body(()).unwrap().into_parts();
            assert_eq!(
                Form::negotiate(&head, &Query::parse("")).ok().map(|form| (form.media, form.aspect)),
                want,
                "{accept}"
            );
        }
    }
}
