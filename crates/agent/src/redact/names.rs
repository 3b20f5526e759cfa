//! Tells by its name whether a variable, key or flag holds a credential.

use heck::ToSnakeCase;

/// A word that ends in one of these is a credential's: `PGPASSWORD`, `authtoken`.
const ENDINGS: [&str; 15] = [
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "credentials",
    "authorization",
    "apikey",
    "accesskey",
    "masterkey",
    "privatekey",
    "secretkey",
    "cookie",
];
const WORDS: [&str; 6] = ["creds", "pwd", "pw", "dsn", "auth", "sig"];
/// What makes `key` a credential in camel case, where `topologyKey` is none.
const SORTS_OF_KEY: [&str; 12] = [
    "api",
    "access",
    "account",
    "app",
    "client",
    "encryption",
    "license",
    "master",
    "private",
    "shared",
    "signing",
    "ssh",
];
/// A name that ends in one of these tells of a credential, and does not hold it.
const ABOUT: [&str; 26] = [
    "audience",
    "dir",
    "enabled",
    "endpoint",
    "expiration",
    "file",
    "host",
    "id",
    "kind",
    "length",
    "method",
    "mode",
    "name",
    "names",
    "namespace",
    "path",
    "policy",
    "port",
    "provider",
    "ref",
    "seconds",
    "ttl",
    "type",
    "url",
    "user",
    "username",
];

pub fn is_credential(name: &str) -> bool {
    may_be_credential(name) && has_telling_words(name)
}

/// Every key of every object is asked about, so most are turned away by one pass that allocates nothing.
fn may_be_credential(name: &str) -> bool {
    const STEMS: [[u8; 3]; 9] = [*b"pas", *b"sec", *b"tok", *b"cre", *b"aut", *b"key", *b"coo", *b"dsn", *b"sig"];
    let mut recent = [0; 3];
    name.bytes().any(|letter| {
        recent = [recent[1], recent[2], letter.to_ascii_lowercase()];
        STEMS.contains(&recent) || recent.ends_with(b"pw")
    })
}

fn has_telling_words(name: &str) -> bool {
    let words = name.to_snake_case();
    let words = Vec::from_iter(words.split('_').map(|word| word.trim_end_matches(|it: char| it.is_ascii_digit())));
    // With Vault, that is the password.
    let is_secret_id = words.ends_with(&["secret", "id"]);
    let Some(last) = words.last().filter(|last| is_secret_id || !ABOUT.contains(last)) else { return false };
    let is_set_apart = || !name.ends_with("Key") && words.len() > 1;
    words.iter().any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || WORDS.contains(last)
        || last.ends_with("pass") && !["bypass", "compass"].contains(last)
        || words
            .windows(2)
            .any(|pair| pair[1] == "pass" || ["key", "keys"].contains(&pair[1]) && SORTS_OF_KEY.contains(&pair[0]))
        || *last == "key" && is_set_apart()
}
