//! Reads upstream's `EncryptionConfiguration`. An error names a place in the file, and never what a secret holds.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use coracle_object::{Map, Path, Value, text, yaml};

use super::cipher::{self, Keying};
use super::{ANY, ENCRYPTED, Encryption, Key, resource_and_group};

const MOST_RESOURCES: usize = 1000;
const MOST_KEYS: usize = 100;
const MOST_NAME_BYTES: usize = 256;

/// As Go reads it.
const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true));

impl Encryption {
    /// Takes YAML or JSON.
    pub fn parse(config: &str) -> Result<Self, String> {
        let document = only_document(config)?;
        let root = Part { value: &document, path: Path::Root };
        root.fields(&["apiVersion", "kind", "resources"])?;
        match (root.field("apiVersion").text()?, root.field("kind").text()?) {
            // The second is what upstream's manual once showed, and it is still read there.
            ("apiserver.config.k8s.io/v1", "EncryptionConfiguration") | ("v1", "EncryptionConfig") => {}
            _ => return root.field("kind").refuse("must be EncryptionConfiguration, of apiserver.config.k8s.io/v1"),
        }

        let (mut encryption, mut count) = (Self::default(), 0);
        for entry in root.field("resources").items()? {
            entry.fields(&["resources", "providers"])?;
            let (providers, resources) = (entry.field("providers"), entry.field("resources"));
            let keys = providers.items()?.map(keys_of).collect::<Result<Vec<_>, _>>()?.concat();
            let mut listed = Vec::new();
            for item in resources.items()? {
                count += 1;
                if count > MOST_RESOURCES {
                    return item.refuse(format_args!("there may be at most {MOST_RESOURCES} resources"));
                }
                let name = resource_name(item)?;
                if listed.iter().any(|earlier| covers(*earlier, name) || covers(name, *earlier)) {
                    return item.refuse("overlaps another resource of this list");
                }
                listed.push(name);
                encryption.add(name, &keys).or_else(|why| item.refuse(why))?;
            }
        }
        Ok(encryption)
    }

    /// A resource that several entries name has the keys of them all.
    fn add(&mut self, (resource, group): (&str, &str), keys: &[Key]) -> Result<(), String> {
        let has_wildcard = |group: &&str| self.keys.get(*group).is_some_and(|resources| resources.contains_key(ANY));
        if let Some(group) = [group, ANY].into_iter().find(has_wildcard) {
            return Err(format!("would have no effect after {:?}", format!("*.{group}")));
        }
        let known = self.keys.entry(group.into()).or_default().entry(resource.into()).or_default();
        known.extend_from_slice(keys);
        if known.len() > MOST_KEYS { Err(format!("may have at most {MOST_KEYS} keys")) } else { Ok(()) }
    }
}

fn only_document(text: &str) -> Result<Value, String> {
    let mut found = None;
    for document in yaml::documents(text) {
        // What the parser says may quote the text.
        let document = document.map_err(|error| format!("line {}: the text is not valid YAML", error.line))?;
        if let Some(repeat) = document.oddities.notes().first() {
            return Err(repeat.clone());
        }
        if !document.value.is_null() && found.replace(document.value).is_some() {
            return Err(format!("line {}: there may be only one document", document.line));
        }
    }
    found.ok_or_else(|| "it is empty".into())
}

fn resource_name(item: Part<'_>) -> Result<(&str, &str), String> {
    let name = item.name()?;
    match resource_and_group(name) {
        _ if name.contains(char::is_uppercase) => item.refuse("must be in lower case"),
        _ if name == ANY => item.refuse("must be '*.' for the core group, or '*.*' for every group"),
        ("apiserveripinfo" | "serviceipallocations" | "servicenodeportallocations", "") => {
            item.refuse("is not a resource of the API")
        }
        (_, "events.k8s.io") => item.refuse("must be `events`, under which the Events of both groups are stored"),
        (_, "extensions") => item.refuse("names a group that no longer exists"),
        (resource, ANY) if resource != ANY => item.refuse("must name one group, unless it is '*.*'"),
        name => Ok(name),
    }
}

fn covers((resource, group): (&str, &str), other: (&str, &str)) -> bool {
    [ANY, other.0].contains(&resource) && [ANY, other.1].contains(&group)
}

fn keys_of(provider: Part<'_>) -> Result<Vec<Key>, String> {
    let fields = provider.fields(&["identity", "aesgcm", "aescbc", "secretbox", "kms"])?;
    let [(name, _)] = Vec::from_iter(fields.iter().filter(|(_, value)| !value.is_null()))[..] else {
        return provider.refuse("must have just one of `identity: {}`, `aesgcm`, `aescbc` and `secretbox`");
    };
    let settings = provider.field(name);
    let keying: Keying = match name.as_str() {
        "identity" => return settings.fields(&[]).map(|_| vec![Key::Identity]),
        "aesgcm" => cipher::aes_gcm,
        "aescbc" => cipher::aes_cbc,
        "secretbox" => cipher::secretbox,
        _ => return settings.refuse("coracle calls no KMS plugin: use aesgcm, aescbc or secretbox"),
    };
    settings.fields(&["keys"])?;
    settings.field("keys").items()?.map(|item| key(item, name, keying)).collect()
}

fn key(item: Part<'_>, provider: &str, keying: Keying) -> Result<Key, String> {
    item.fields(&["name", "secret"])?;
    let (name, secret) = (item.field("name").name()?, item.field("secret"));
    let bytes = BASE64.decode(secret.text()?.replace(['\r', '\n'], "")).or_else(|_| secret.refuse("must be base64"))?;
    let cipher =
        keying(&bytes).or_else(|sizes| secret.refuse(format_args!("must have {sizes} bytes, not {}", bytes.len())))?;
    Ok(Key::Secret { prefix: text!("{ENCRYPTED}{provider}:v1:{name}:"), cipher: cipher.into() })
}

/// A value of the file, and where it is.
#[derive(Clone, Copy)]
struct Part<'a> {
    value: &'a Value,
    path: Path<'a>,
}

impl<'a> Part<'a> {
    fn refuse<T>(self, why: impl std::fmt::Display) -> Result<T, String> {
        Err(match self.path {
            Path::Root => format!("the document {why}"),
            path => format!("{path}: {why}"),
        })
    }

    fn fields(self, known: &[&str]) -> Result<&'a Map, String> {
        match self.value.as_map() {
            None => self.refuse(format_args!("must be a map, not {}", self.value.sort())),
            // An unknown name is not shown, since a missing space makes one of `secret:c2Vj...`.
            Some(map) if map.keys().any(|name| !known.contains(&name.as_str())) => {
                self.refuse(format_args!("has a field that is not among {known:?}"))
            }
            Some(map) => Ok(map),
        }
    }

    fn field<'b>(&'b self, name: &'b str) -> Part<'b> {
        Part { value: self.value.get(name).unwrap_or(&Value::Null), path: self.path.key(name) }
    }

    fn items(&self) -> Result<impl Iterator<Item = Part<'_>>, String> {
        match self.value.as_list() {
            None | Some([]) => self.refuse("must be a list of at least one"),
            Some(items) => {
                Ok(items.iter().enumerate().map(|(index, value)| Part { value, path: self.path.index(index) }))
            }
        }
    }

    fn text(self) -> Result<&'a str, String> {
        match self.value {
            Value::Text(text) if !text.is_empty() => Ok(text),
            Value::Text(_) | Value::Null => self.refuse("is required"),
            other => self.refuse(format_args!("must be text in quotes, not {}", other.sort())),
        }
    }

    fn name(self) -> Result<&'a str, String> {
        match self.text()? {
            name if name.len() > MOST_NAME_BYTES => {
                self.refuse(format_args!("may have at most {MOST_NAME_BYTES} bytes"))
            }
            name => Ok(name),
        }
    }
}
