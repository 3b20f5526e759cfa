//! `fieldsV1`: `{"f:spec":{"f:ports":{".":{},"k:{\"port\":80}":{}}}}`.

use std::fmt;
use std::sync::Arc;

use coracle_object::{Text, Value, json};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::set::Node;
use super::{FieldSet, Step};
use crate::order::Ordered;

impl FieldSet {
    /// `text` is a [`Value::Raw`], so its depth already has a limit.
    pub(crate) fn parse(text: &str) -> Result<Self, serde_json::Error> {
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.disable_recursion_limit();
        Ok(Level::deserialize(&mut reader)?.below)
    }

    pub(crate) fn print(&self) -> Arc<str> {
        let mut out = Vec::with_capacity(2048);
        self.print_level(false, &mut Vec::new(), &mut out);
        str::from_utf8(&out).unwrap_or("{}").into()
    }

    fn print_level(&self, is_member: bool, key: &mut Vec<u8>, out: &mut Vec<u8>) {
        if self.is_empty() {
            return out.extend_from_slice(b"{}");
        }
        out.extend_from_slice(if is_member { br#"{".":{},"# } else { b"{" });
        for node in self.nodes() {
            if let Step::Field(name) = &node.step {
                // Written in place: the colon takes the place of the name's opening quote.
                out.extend_from_slice(b"\"f");
                let colon = out.len();
                json::write_text(name, out);
                out[colon] = b':';
            } else {
                key.clear();
                print_step(&node.step, key);
                json::write_utf8(key, out);
            }
            out.push(b':');
            node.below.print_level(node.is_member, key, out);
            out.push(b',');
        }
        out.pop();
        out.push(b'}');
    }

    /// False only if the set that printed as `text` has none of these paths. A few searches for names cost far less than
    /// parsing, and usually show that a write to the status cannot touch the owner of the spec.
    pub(crate) fn may_overlap(&self, text: &str) -> bool {
        const LEVELS: usize = 3;
        self.may_overlap_within(LEVELS, text)
    }

    fn may_overlap_within(&self, levels: usize, text: &str) -> bool {
        const SEARCHES_A_LEVEL: usize = 4;
        let may_be_in_text = |step: &Step| match step {
            Step::Field(name) => !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) || text.contains(name.as_str()),
            _ => true,
        };
        levels == 0
            || self.nodes().len() > SEARCHES_A_LEVEL
            || self.nodes().iter().any(|node| {
                may_be_in_text(&node.step) && (node.is_member || node.below.may_overlap_within(levels - 1, text))
            })
    }
}

fn print_step(step: &Step, out: &mut Vec<u8>) {
    match step {
        Step::Field(name) => {
            out.extend_from_slice(b"f:");
            out.extend_from_slice(name.as_bytes());
        }
        Step::Keys(keys) => {
            out.extend_from_slice(b"k:{");
            for (index, (name, value)) in keys.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                json::write_text(name, out);
                out.push(b':');
                json::write(&value.0, out);
            }
            out.push(b'}');
        }
        Step::Value(value) => {
            out.extend_from_slice(b"v:");
            json::write(&value.0, out);
        }
        Step::Index(index) => {
            out.extend_from_slice(b"i:");
            json::write(&Value::Int(*index), out);
        }
    }
}

/// One key of `fieldsV1`.
enum Key {
    Itself,
    Step(Step),
    /// A sort of step that a later version may add. It is skipped.
    Unknown,
}

impl Key {
    fn parse(key: &str) -> Option<Self> {
        if key == "." {
            return Some(Self::Itself);
        }
        let (sort, rest) = key.split_at_checked(2)?;
        let value = || json::parse(rest.as_bytes()).ok();
        Some(Self::Step(match sort.strip_suffix(':')? {
            "f" => Step::Field(Text::new(rest)),
            "k" => Step::Keys(value()?.as_map()?.iter().map(|(name, key)| (name.clone(), Ordered::of(key))).collect()),
            "v" => Step::Value(Ordered(value()?)),
            "i" => Step::Index(rest.parse().ok()?),
            _ => return Some(Self::Unknown),
        }))
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_str(Self::Unknown)
    }
}

impl Visitor<'_> for Key {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a step of a field path")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self, E> {
        Self::parse(key).ok_or_else(|| E::invalid_value(de::Unexpected::Str(key), &self))
    }
}

/// One object of `fieldsV1`.
#[derive(Default)]
struct Level {
    has_dot: bool,
    below: FieldSet,
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut reader: A) -> Result<Self, A::Error> {
        let (mut has_dot, mut nodes) = (false, Vec::new());
        while let Some(key) = reader.next_key()? {
            if let Key::Step(step) = key {
                let Self { has_dot, below } = reader.next_value()?;
                nodes.push(Node { step, is_member: has_dot || below.is_empty(), below });
            } else {
                has_dot |= matches!(key, Key::Itself);
                reader.next_value::<IgnoredAny>()?;
            }
        }
        Ok(Self { has_dot, below: FieldSet::gather(nodes) })
    }
}
