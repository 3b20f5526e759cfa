//! The configuration file, the form of values, and what a folder holds as its keys change.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_store::{Encryption, KeyError, Store, Write};

use crate::{contents, object, open, open_with, put};

const HEAD: &str = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n";
const IDENTITY: &str = "{identity: {}}";

fn provider(cipher: &str, name: &str, secret: &[u8]) -> String {
    format!("{{{cipher}: {{keys: [{{name: {name}, secret: {}}}]}}}}", STANDARD.encode(secret))
}

/// A key whose secret follows from its name.
fn gcm(name: &str) -> String {
    provider("aesgcm", name, format!("{name:32}").as_bytes())
}

fn file(entries: &[(&str, &str)]) -> String {
    let entry =
        |(resources, providers): &(&str, &str)| format!("- {{resources: [{resources}], providers: [{providers}]}}\n");
    format!("{HEAD}resources:\n{}", String::from_iter(entries.iter().map(entry)))
}

fn for_secrets(providers: &[&str]) -> Encryption {
    Encryption::parse(&file(&[("secrets", &providers.join(","))])).unwrap()
}

/// kube-apiserver 1.34.3 wrote these to etcd, each for an empty object named `needle`.
#[test]
fn values_have_upstreams_form() {
    let written = include_str!("upstream-values.txt").lines().map(|line| line.split_once(' ').unwrap());
    for ((collection, stored), (cipher, size)) in written.zip([("aesgcm", 24), ("aescbc", 16), ("secretbox", 32)]) {
        let providers = provider(cipher, "k", &b"0123456789abcdef0123456789abcdef"[..size]);
        let encryption = Encryption::parse(&file(&[(collection, &providers)])).unwrap();
        let (place, theirs) = (format!("/registry/{collection}/default/needle"), STANDARD.decode(stored).unwrap());
        let decrypt = |stored: &[u8]| {
            encryption.decrypt(collection, place.as_bytes(), stored, |_| true).map(|it| it.plain.into_owned())
        };
        let plain = decrypt(&theirs).unwrap();
        assert!(plain.starts_with(b"k8s\0") && holds(&plain, "needle"));

        let [ours, again] = [(); 2].map(|()| encryption.encrypt(collection, place.as_bytes(), &plain).unwrap());
        assert!(ours.starts_with(format!("k8s:enc:{cipher}:v1:k:").as_bytes()) && ours != again);
        assert_eq!((ours.len(), decrypt(&ours).as_ref()), (theirs.len(), Ok(&plain)));
        assert!((0..theirs.len()).all(|cut| decrypt(&theirs[..cut]).as_ref() != Ok(&plain)));
    }
}

#[test]
fn an_aesgcm_value_reads_only_in_its_own_place() {
    let encryption = for_secrets(&[&gcm("one")]);
    let stored = encryption.encrypt("secrets", b"here", b"plain").unwrap();
    assert!(matches!(encryption.decrypt("secrets", b"there", &stored, |_| true), Err(KeyError::Wrong { .. })));
}

#[test]
fn a_resource_takes_the_closest_rule_and_the_keys_of_every_entry_that_names_it() {
    let entries = [
        ("events", IDENTITY),
        ("secrets, sites.example.com", &gcm("named")),
        ("secrets.", &gcm("later")),
        ("'*.apps', '*.'", &gcm("group")),
        ("'*.*'", &gcm("all")),
    ];
    let encryption = Encryption::parse(&file(&entries)).unwrap();
    for (collection, start) in [
        ("events", "plain"),
        ("secrets", "k8s:enc:aesgcm:v1:named:"),
        ("sites.example.com", "k8s:enc:aesgcm:v1:named:"),
        ("pods", "k8s:enc:aesgcm:v1:group:"),
        ("deployments.apps", "k8s:enc:aesgcm:v1:group:"),
        ("secrets.example.com", "k8s:enc:aesgcm:v1:all:"),
    ] {
        assert!(encryption.encrypt(collection, b"", b"plain").unwrap().starts_with(start.as_bytes()), "{collection}");
    }
    let old = for_secrets(&[&gcm("later")]).encrypt("secrets", b"", b"plain").unwrap();
    assert!(encryption.decrypt("secrets", b"", &old, |_| true).unwrap().is_stale);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let secret = STANDARD.encode(format!("{:32}", "one"));
    let keys = format!("      keys:\n      - name: one\n        secret: |\n          {secret}\n");
    let text = format!("---\n# Keys\n{HEAD}resources:\n- resources: [secrets]\n  providers:\n  - aesgcm:\n{keys}---\n");
    let json = format!(
        r#"{{"apiVersion": "v1", "kind": "EncryptionConfig", "resources": [{{"resources": ["secrets"], "providers":
	[{{"kms": null, "aesgcm": {{"keys": [{{"name": "one", "secret": "{secret}"}}]}}}}]}}]}}"#
    );
    let stored = for_secrets(&[&gcm("one")]).encrypt("secrets", b"", b"plain").unwrap();
    for saved in [text.replace('\n', "\r\n"), json, text] {
        let decrypted = Encryption::parse(&saved).unwrap().decrypt("secrets", b"", &stored, |_| true).unwrap();
        assert_eq!(&*decrypted.plain, b"plain");
    }
}

#[test]
fn a_bad_file_is_refused_by_place_and_without_its_secrets() {
    let (named, with) = (|resources| file(&[(resources, IDENTITY)]), |providers: &str| file(&[("secrets", providers)]));
    let keyed = |key: &str| with(&format!("{{aescbc: {{keys: [{{{key}}}]}}}}"));
    let many = Vec::from_iter((0..1001).map(|n| format!("r{n}"))).join(",");
    for (text, phrase) in [
        (String::new(), "it is empty"),
        ("hush".into(), "the document must be a map"),
        (named("a").replace("/v1", "/v2"), "kind: must be EncryptionConfiguration"),
        (named("a") + "---\nhush", "only one document"),
        (named("a") + HEAD, "duplicate field"),
        (HEAD.into(), "resources: must be a list of at least one"),
        (named("'*'"), "resources[0].resources[0]: must be '*.'"),
        (named("Secrets"), "lower case"),
        (named("'secrets.*'"), "must name one group"),
        (named("events.events.k8s.io"), "must be `events`"),
        (named("ingresses.extensions"), "no longer exists"),
        (named("serviceipallocations"), "not a resource"),
        (named("secrets, secrets"), "resources[1]: overlaps"),
        (named("secrets, '*.'"), "overlaps"),
        (named("'*.apps', '*.*'"), "overlaps"),
        (named(&many), "at most 1000 resources"),
        (
            file(&[("'*.'", IDENTITY), ("secrets", IDENTITY)]),
            "resources[1].resources[0]: would have no effect after \"*.\"",
        ),
        (file(&[("'*.*'", IDENTITY), ("'*.apps'", IDENTITY)]), "no effect after \"*.*\""),
        (with(""), "providers: must be a list"),
        (with("{identity: }"), "must have just one of"),
        (with("{identity: {}, aesgcm: {}}"), "must have just one of"),
        (with("{kms: {name: k, endpoint: 'unix:///k'}}"), "providers[0].kms: coracle calls no KMS plugin"),
        (with(&[IDENTITY; 101].join(",")), "at most 100 keys"),
        (with(&provider("secretbox", "k", &[0; 16])), "keys[0].secret: must have 32 bytes, not 16"),
        (with(&gcm(&"k".repeat(257))), "name: may have at most 256 bytes"),
        (keyed("name: k, secret: hush"), "must have 16, 24 or 32 bytes, not 3"),
        (keyed("name: k, secret: hush!"), "must be base64"),
        (keyed("name: 1, secret: hush"), "name: must be text in quotes"),
        (keyed("name: k"), "secret: is required"),
        (keyed("name: k, secret:hush"), "keys[0]: has a field that is not among"),
        (keyed("name: k, secret: !!int hush"), "line 4: the text is not valid YAML"),
    ] {
        let refusal = Encryption::parse(&text).err().unwrap_or_else(|| panic!("accepted: {text}"));
        assert!(refusal.contains(phrase) && !refusal.contains("hush"), "{refusal}");
    }
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

fn folder_holds(folder: &Path, text: &str) -> bool {
    contents(folder).values().any(|bytes| holds(bytes, text))
}

async fn put_secret(store: &Store, key: &str, body: &str) {
    put(store, object(store.collection("secrets"), key, body.as_bytes())).await;
}

fn secrets(store: &Store) -> Vec<(String, bool)> {
    let snapshot = store.snapshot(store.collection("secrets"));
    snapshot.iter(None).map(|it| (String::from_utf8_lossy(it.body()).into_owned(), it.is_stale())).collect()
}

#[tokio::test]
async fn the_first_start_with_keys_leaves_no_plain_secret_even_in_a_free_page() {
    let folder = tempfile::tempdir().unwrap();
    let (path, store) = (folder.path(), open(folder.path()).unwrap());
    put(&store, object(store.collection("maps"), "a/x", b"public")).await;
    put_secret(&store, "a/hush-name", "hush-live").await;
    put_secret(&store, "a/y", &"hush-deleted".repeat(1000)).await;
    let doomed = store.get(store.collection("secrets"), "a", "y").unwrap();
    let last = store.write(Write::Delete(doomed)).await.unwrap().revision;
    drop(store);
    assert!(folder_holds(path, "hush-deleted"));
    assert_eq!(fs::read(path.join("format")).unwrap(), b"1\n");

    let store = open_with(path, for_secrets(&[&gcm("one"), IDENTITY])).unwrap();
    assert_eq!(store.revision(), last);
    put_secret(&store, "a/z", "hush-new").await;
    assert!(!folder_holds(path, "hush") && folder_holds(path, "public"));
    assert_eq!(fs::read(path.join("format")).unwrap(), b"2\n", "a release that cannot decrypt must refuse it");
    drop(store);

    let store = open_with(path, for_secrets(&[&gcm("one")])).unwrap();
    assert_eq!(secrets(&store), [("hush-live".into(), false), ("hush-new".into(), false)]);
}

#[tokio::test]
async fn an_old_key_reads_until_all_is_rewritten_and_then_leaves_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let (path, old, new) = (folder.path(), provider("aescbc", "old", &[1; 32]), provider("secretbox", "new", &[2; 32]));
    put_secret(&open_with(path, for_secrets(&[&old])).unwrap(), "a/x", "hush").await;

    let store = open_with(path, for_secrets(&[&new, &old])).unwrap();
    assert_eq!(secrets(&store), [("hush".into(), true)]);
    put_secret(&store, "a/x", "hush").await;
    assert_eq!(secrets(&store), [("hush".into(), false)]);
    drop(store);

    assert_eq!(secrets(&open_with(path, for_secrets(&[&new])).unwrap()), [("hush".into(), false)]);
    assert!(!folder_holds(path, "aescbc:v1:old") && !folder_holds(path, "hush"));

    put_secret(&open_with(path, for_secrets(&[IDENTITY, &new])).unwrap(), "a/x", "open").await;
    assert_eq!(secrets(&open(path).unwrap()), [("open".into(), false)]);
}

#[tokio::test]
async fn a_missing_or_wrong_key_is_named_and_the_folder_is_left_as_it_was() {
    let refusal = |folder: &Path, encryption| {
        let (before, refusal) = (contents(folder), open_with(folder, encryption).err().unwrap());
        assert!(contents(folder) == before, "changed, though {refusal}");
        refusal
    };
    // Among so many, some wrong aescbc key gives noise with good padding.
    for (cipher, wrong_secrets) in [("aesgcm", 1), ("aescbc", 600), ("secretbox", 1)] {
        let (folder, right) = (tempfile::tempdir().unwrap(), provider(cipher, "k", &[0; 32]));
        put_secret(&open_with(folder.path(), for_secrets(&[&right])).unwrap(), "a/x", "hush").await;
        for encryption in [Encryption::default(), for_secrets(&[IDENTITY, &gcm("other")])] {
            let phrase = format!("some secrets are encrypted with the {cipher} key \"k\", which");
            assert!(refusal(folder.path(), encryption).contains(&phrase));
        }
        let wrong = Vec::from_iter((0..wrong_secrets).map(|n| provider(cipher, "k", format!("{n:32}").as_bytes())));
        for some in wrong.chunks(100) {
            assert!(
                refusal(folder.path(), for_secrets(&[&some.join(",")])).contains("not with the secret that it now has")
            );
        }
    }

    let folder = tempfile::tempdir().unwrap();
    put_secret(&open(folder.path()).unwrap(), "a/x", "plain").await;
    assert!(refusal(folder.path(), for_secrets(&[&gcm("one")])).contains("are not encrypted, and need `identity: {}`"));
}
