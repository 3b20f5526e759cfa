use coracle_api::core::v1::{Secret, SecretDraft, shape};
use coracle_object::names::{self, Flaw};
use coracle_object::{Value, json};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::parse_x509_certificate;

use super::config_map::{FROZEN, MAX_DATA_BYTES};
use crate::shared::metadata::validate_metadata;
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Problems, Resource, Strategy, Warnings};

const ACCOUNT_ANNOTATION: &str = "kubernetes.io/service-account.name";

pub(super) struct Secrets;

impl Strategy for Secrets {
    type Shape = shape::Secret;

    const RESOURCE: Resource = Resource::namespaced("secrets");

    const SELECTABLE: &[Selectable<Self::Shape>] = &[("type", |secret| secret.type_().get().into())];

    fn default(&self, secret: &mut SecretDraft) {
        secret.type_().or("Opaque");
        if secret.string_data().is_set() {
            let given = secret.clone();
            secret.data().extend(given.view().string_data().iter().map(|(key, text)| (key, text.get().as_bytes())));
            secret.string_data().clear();
        }
    }

    fn validate(&self, secret: Secret<'_>, problems: &mut Problems) {
        validate_metadata(secret.metadata(), names::dns_subdomain, problems);
        let data = secret.data();
        for (key, bytes) in data.iter() {
            problems.always(bytes.place().holding(key)).check(names::data_key);
        }
        if data.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > MAX_DATA_BYTES {
            problems.too_long(data, MAX_DATA_BYTES);
        }
        validate_for_type(secret, problems);
    }

    fn validate_update(&self, secret: Secret<'_>, old: Secret<'_>, problems: &mut Problems) {
        problems.immutable(secret.type_(), old.type_());
        if old.immutable() == Some(true) {
            if secret.immutable() != old.immutable() {
                problems.forbidden(secret.immutable(), FROZEN);
            }
            if secret.data() != old.data() {
                problems.forbidden(secret.data(), FROZEN);
            }
        }
        self.validate(secret, problems);
    }

    fn warn(&self, secret: Secret<'_>, _: Option<Secret<'_>>, warnings: &mut Warnings) {
        let read = |key| secret.data().get(key).map(|bytes| bytes.to_vec()).unwrap_or_default();
        if secret.type_() == "kubernetes.io/tls"
            && let Err(flaw) = key_pair(&read("tls.crt"), &read("tls.key"))
        {
            warnings.say(flaw);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let count = |secret: Secret<'_>| secret.data().len() as i64;
        vec![
            Column::name(),
            Column::text("Type", "What it is used for.", |secret: Secret<'_>| secret.type_().to_string()),
            Column::integer("Data", "How many keys it holds.", count).declared_as("string"),
            Column::age(),
        ]
    }
}

/// What each well-known type must hold.
fn validate_for_type(secret: Secret<'_>, problems: &mut Problems) {
    let data = secret.data();
    let mut require = |key: &'static str| {
        if !data.contains_key(key) {
            problems.required(data.place().key(key), "");
        }
    };
    match *secret.type_() {
        "kubernetes.io/tls" => ["tls.crt", "tls.key"].into_iter().for_each(require),
        "kubernetes.io/basic-auth" if !data.contains_key("username") && !data.contains_key("password") => {
            require("username");
            require("password");
        }
        "kubernetes.io/ssh-auth" if data.get("ssh-privatekey").is_none_or(|key| key.is_empty()) => {
            problems.required(data.place().key("ssh-privatekey"), "");
        }
        "kubernetes.io/dockercfg" => require_json_object(secret, ".dockercfg", problems),
        "kubernetes.io/dockerconfigjson" => require_json_object(secret, ".dockerconfigjson", problems),
        "kubernetes.io/service-account-token" => {
            let annotations = secret.metadata().annotations();
            if annotations.text(ACCOUNT_ANNOTATION).is_none_or(str::is_empty) {
                problems.required(annotations.place().key(ACCOUNT_ANNOTATION), "");
            }
        }
        _ => {}
    }
}

fn require_json_object(secret: Secret<'_>, key: &'static str, problems: &mut Problems) {
    let Some(bytes) = secret.data().get(key) else { return problems.required(secret.data().place().key(key), "") };
    match json::parse(&bytes.to_vec()) {
        Ok(Value::Map(_) | Value::Null) => {}
        Ok(other) => problems.invalid(bytes, format_args!("must be a JSON object, but is {}", other.sort())),
        Err(error) => problems.invalid(bytes, format_args!("must be a JSON object: {error}")),
    }
}

/// The first certificate is for this key. A key that ring cannot load, such as P-521, gets the benefit of the doubt.
fn key_pair(chain: &[u8], key: &[u8]) -> Result<(), Flaw> {
    let leaf = CertificateDer::from_pem_slice(chain).map_err(|_| "tls.crt holds no PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "tls.key holds no PEM private key")?;
    let (_, leaf) = parse_x509_certificate(&leaf).map_err(|error| format!("tls.crt cannot be read: {error}"))?;
    let is_other =
        any_supported_type(&key).is_ok_and(|key| key.public_key().is_some_and(|own| *own != *leaf.public_key().raw));
    names::ensure(!is_other, "tls.key is not the key of the certificate in tls.crt")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn text_is_folded_into_data_and_wins() {
        let (trial, text) = (Trial::of(Secrets), "{data: {a: AQID, b: AQID}, stringData: {b: hi}}");
        let created = trial.create(text);
        assert_eq!([created.at("data"), created.at("stringData")], [r#"{"a":"AQID","b":"aGk="}"#, "null"]);
        assert_eq!(trial.row(text), "a | Opaque | 2 | <unknown>");
        assert_eq!(trial.selected(text), "type=Opaque");
    }

    #[test]
    fn each_type_wants_its_keys() {
        Trial::of(Secrets).judges(&[
            ("{type: mine, stringData: {a/b: x}}", &["Invalid data[a/b]"]),
            (&format!("{{stringData: {{a: {}, b: x}}}}", "x".repeat(MAX_DATA_BYTES)), &["TooLong data"]),
            ("{type: kubernetes.io/tls, data: {tls.crt: ''}}", &["Required data[tls.key]"]),
            ("{type: kubernetes.io/basic-auth}", &["Required data[password]", "Required data[username]"]),
            ("{type: kubernetes.io/basic-auth, data: {password: ''}}", &[]),
            ("{type: kubernetes.io/ssh-auth, data: {ssh-privatekey: ''}}", &["Required data[ssh-privatekey]"]),
            ("{type: kubernetes.io/dockercfg}", &["Required data[.dockercfg]"]),
            ("{type: kubernetes.io/dockercfg, stringData: {.dockercfg: '[]'}}", &["Invalid data[.dockercfg]"]),
            ("{type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{}'}}", &[]),
            (
                "{type: kubernetes.io/service-account-token}",
                &["Required metadata.annotations[kubernetes.io/service-account.name]"],
            ),
        ]);
    }

    #[test]
    fn a_tls_secret_that_could_not_be_served_is_warned_of() {
        let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap());
        let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
        for (chain, key, count) in [
            (certificate.clone() + &other.cert.pem(), key.clone(), 0),
            (certificate.replace("\n", "\r\n"), key.clone(), 0),
            (certificate.clone(), other.signing_key.serialize_pem(), 1),
            (certificate.clone(), certificate.clone(), 1),
            (key.replace("PRIVATE KEY", "CERTIFICATE"), key.clone(), 1),
            (String::new(), key, 1),
        ] {
            let text = format!("{{type: kubernetes.io/tls, stringData: {{tls.crt: {chain:?}, tls.key: {key:?}}}}}");
            assert_eq!(Trial::of(Secrets).create(&text).warnings.len(), count, "for {text}");
        }
    }

    #[test]
    fn its_type_is_fixed_and_its_data_can_be() {
        Trial::of(Secrets).judges_updates(
            "{immutable: true, data: {a: aGk=}}",
            &[
                ("{immutable: true, stringData: {a: hi}}", &[]),
                ("{type: mine}", &["Forbidden data", "Forbidden immutable", "Invalid type"]),
            ],
        );
    }
}
