//! The one redactor. An object passes it as it arrives, before any projection, search or diff, and every answer passes
//! it again as it leaves.

mod known;
mod manifests;
mod names;
mod objects;
mod text;

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::ops::Range;

use coracle_object::{Map, Text, Value, json};
use known::Known;
pub use names::is_credential;
pub(crate) use objects::LAST_APPLIED;
use ring::hmac;
pub use text::without_controls;

use crate::answer::Doc;
use crate::disk;
use crate::loose::{Loose, Stored, slot};

/// Begins what stands for a hidden value: `<redacted 12B 3fa9c1>`.
pub(crate) const MARK: &str = "<redacted ";

/// Fields of an answer that hold names and commands. That a Secret also holds `postgres` must not hide a pod's name.
const IDENTIFIERS: [&str; 10] =
    ["name", "namespace", "object", "target", "pod", "container", "plan", "digest", "next", "fix"];

/// Is shown each hidden value, and gives what is to stand for it.
type Hide<'a> = &'a mut dyn FnMut(&[u8]) -> String;

#[derive(Default)]
pub struct Redactor {
    own: RefCell<Known>,
    learned: RefCell<Known>,
    key: OnceCell<hmac::Key>,
}

impl Redactor {
    pub fn with_key(key: &[u8]) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, key).into(), ..Self::default() }
    }

    /// A credential of ours, which no grant reveals.
    pub fn guard_own(&self, credential: &[u8]) {
        self.own.borrow_mut().add(credential);
    }

    pub fn learn(&self, value: &[u8]) {
        let (mut learned, text) = (self.learned.borrow_mut(), String::from_utf8_lossy(value));
        learned.add(value);
        // A program that is given a URL or a file of settings may print only the password in it.
        text::suspects(&text).into_iter().for_each(|part| learned.add(text[part].as_bytes()));
    }

    /// From now on, what is hidden in this object is hidden wherever else it turns up.
    pub fn learn_from(&self, object: &Map) {
        hidden_in(object).iter().for_each(|value| self.learn(value));
    }

    pub fn object(&self, mut object: Map) -> Map {
        if !self.learned.borrow().is_empty() {
            objects::conceal_quotes(&mut object, &|text| self.text(text));
        }
        objects::conceal(&mut object, &mut |value| self.mark(value));
        object
    }

    /// An object before and after a change, which may have moved a value from under the name that hid it.
    pub(crate) fn sides(&self, sides: [Map; 2]) -> [Map; 2] {
        let hidden = HashSet::from_iter(hidden_in(&sides[0]));
        sides.map(|side| {
            let mut side = self.object(side);
            objects::conceal_equals(&mut side, &hidden, &mut |value| self.mark(value));
            side
        })
    }

    /// For an object that is written down, and so never passes [`Self::answer`].
    pub(crate) fn for_keeping(&self, object: Map) -> Stored {
        // An undo must put this back, or the next apply would take the wrong fields for its own.
        let is_harmless = last_applied(&object).is_some_and(|applied| hidden_in(&applied).is_empty());
        let applied = object.entries("metadata.annotations").get(LAST_APPLIED).filter(|_| is_harmless).cloned();
        let mut object = self.object(object);
        if let Some(applied) = applied {
            slot(&mut object, "metadata.annotations").make_map().insert(LAST_APPLIED, applied);
        }
        let text = self.masked(&Value::from(object).to_string(), false);
        Stored(json::parse(text.as_bytes()).unwrap_or_default())
    }

    /// It has as many lines as it had.
    pub fn text(&self, text: &str) -> String {
        self.masked(text, true)
    }

    pub(crate) fn answer(&self, key: &mut Text, value: &mut Doc, reveals_secrets: bool) {
        let hides_all = !reveals_secrets && !IDENTIFIERS.contains(&key.as_str());
        *key = self.masked(key, false).into();
        self.part(value, hides_all, reveals_secrets);
    }

    fn part(&self, value: &mut Doc, hides_all: bool, reveals_secrets: bool) {
        match value {
            Doc::Text(text) => *text = self.masked(text, hides_all),
            Doc::List(items) => items.iter_mut().for_each(|item| self.part(item, hides_all, reveals_secrets)),
            Doc::Record(fields) => fields.iter_mut().for_each(|(key, value)| self.answer(key, value, reveals_secrets)),
            _ => {}
        }
    }

    fn masked(&self, text: &str, hides_all: bool) -> String {
        let text = without_controls(text);
        let mut parts = self.own.borrow().find_in(&text);
        if hides_all {
            parts.extend(self.learned.borrow().find_in(&text).into_iter().chain(text::suspects(&text)));
        }
        text::with_hidden(&text, parts, &mut |value| self.mark(value)).into_owned()
    }

    /// Equal values get equal marks, and without the key no guess can be tested against one.
    pub(crate) fn mark(&self, value: &[u8]) -> String {
        format!("{MARK}{}B {}>", value.len(), &self.sign(value)[..6])
    }

    pub(crate) fn sign(&self, content: &[u8]) -> String {
        let key = self.key.get_or_init(|| hmac::Key::new(hmac::HMAC_SHA256, &user_key()));
        disk::hex(hmac::sign(key, content).as_ref())
    }
}

/// The values that redacting this object would hide, or drop with kubectl's copy of it.
pub(crate) fn hidden_in(object: &Map) -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    for mut object in [object.clone()].into_iter().chain(last_applied(object)) {
        objects::conceal(&mut object, &mut |value| {
            values.push(value.to_owned());
            format!("{MARK}0B 000000>")
        });
    }
    values
}

/// The manifest that was last applied on the client's side.
pub(crate) fn last_applied(object: &Map) -> Option<Map> {
    json::parse(object.meta().annotations().text(LAST_APPLIED)?.as_bytes()).ok()?.into_map()
}

fn mark_at(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = text[start..].strip_prefix(MARK)?.trim_start_matches(|it: char| it.is_ascii_digit());
    let (print, rest) = rest.strip_prefix("B ")?.split_at_checked(6)?;
    let rest = rest.strip_prefix('>').filter(|_| print.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    Some(start..text.len() - rest.len())
}

/// Where it cannot be kept, reads still work, with a key of their own.
fn user_key() -> Vec<u8> {
    let fresh = [uuid::Uuid::new_v4(), uuid::Uuid::new_v4()].map(uuid::Uuid::into_bytes).concat();
    let Ok(file) = disk::state().map(|folder| folder.join("key")) else { return fresh };
    if !file.exists() {
        let _ = disk::write_new(&file, &fresh);
    }
    std::fs::read(file).unwrap_or(fresh)
}
