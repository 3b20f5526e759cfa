//! Folders of earlier releases, and encryption at rest.

use std::fs::{self, File};
use std::path::Path;

use coracle_cluster::Builder;
use serde_json::Value;
use tempfile::TempDir;

use crate::{administrator, bare, code, json, send};

const KEPT: &str = "/api/v1/namespaces/default/secrets/kept";

/// A folder as a kill left it in format 1. It has new keys, so that the repository holds none.
async fn old_folder() -> TempDir {
    let (folder, new) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    bare().data_dir(new.path()).start().await.unwrap().shutdown().await;
    for file in ["authority.pem", "service-accounts.pem"] {
        fs::copy(new.path().join(file), folder.path().join(file)).unwrap();
    }
    let mut database = flate2::read::GzDecoder::new(&include_bytes!("format-1.redb.gz")[..]);
    std::io::copy(&mut database, &mut File::create(folder.path().join("objects.redb")).unwrap()).unwrap();
    fs::write(folder.path().join("format"), "1\n").unwrap();
    folder
}

#[tokio::test]
async fn a_folder_of_format_1_opens_whole() {
    let folder = old_folder().await;
    let cluster = bare().data_dir(folder.path()).start().await.unwrap();
    let client = administrator(&cluster).await;
    let get = async |path: &str| json(&send(&client, &format!("GET {path}"), &[], "").await);

    let secret = &get("/api/v1/secrets?labelSelector=a%3Db").await["items"][0];
    assert_eq!(secret["data"]["password"], "a2VwdC1pbi10aGUtY2xlYXI=");
    assert_eq!(secret["metadata"]["resourceVersion"], "195");
    assert_eq!(get("/apis/example.com/v1/namespaces/default/sites/shop").await["spec"]["pages"], 3);
    assert_eq!(code(&client, "GET /api/v1/namespaces/default/secrets/gone", &[]).await, 404);
    assert!(cluster.registry().store().revision() >= 201);
    assert_eq!(fs::read(folder.path().join("format")).unwrap(), b"1\n");
}

/// Each key is one letter, and `-` stands for `identity`.
fn with_keys(folder: &Path, keys: &str) -> Builder {
    let providers = keys.chars().map(|key| match key {
        '-' => serde_json::json!({"identity": {}}),
        _ => serde_json::json!({"aesgcm": {"keys": [{"name": key, "secret": key.to_string().repeat(32)}]}}),
    });
    let config = serde_json::json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets", "*.example.com"], "providers": Value::from_iter(providers)}],
    });
    fs::write(folder.join("keys.json"), config.to_string()).unwrap();
    bare().data_dir(folder).encryption_provider_config(folder.join("keys.json"))
}

#[tokio::test]
async fn an_unchanged_object_is_stored_anew_once_if_its_key_is_stale() {
    let folder = old_folder().await;
    let database = || String::from_utf8_lossy(&fs::read(folder.path().join("objects.redb")).unwrap()).into_owned();
    let plain_parts = || ["kept-in-the-clear", "left-in-a-free-page", r#""pages":3"#].map(|it| database().contains(it));
    assert_eq!(plain_parts(), [true; 3]);
    with_keys(folder.path(), "a-").start().await.unwrap().shutdown().await;
    assert_eq!(plain_parts(), [false; 3]);

    let refusal = with_keys(folder.path(), "b").start().await.err().unwrap().to_string();
    assert!(refusal.contains(r#"some secrets are encrypted with the aesgcm key "a""#), "{refusal}");

    let cluster = with_keys(folder.path(), "ba").start().await.unwrap();
    let client = administrator(&cluster).await;
    for path in [KEPT, "/apis/example.com/v1/namespaces/default/sites/shop"] {
        let put = async |object: &Value| json(&send(&client, &format!("PUT {path}"), &[], object.to_string()).await);
        let mut stale = json(&send(&client, &format!("GET {path}"), &[], "").await);
        let fresh = put(&stale).await;
        assert_ne!(fresh, stale);
        assert_eq!(put(&fresh).await, fresh);
        stale["metadata"]["resourceVersion"] = fresh["metadata"]["resourceVersion"].clone();
        assert_eq!(fresh, stale);
    }
    cluster.shutdown().await;

    let cluster = with_keys(folder.path(), "b").start().await.unwrap();
    assert_eq!(code(&administrator(&cluster).await, &format!("GET {KEPT}"), &[]).await, 200);
}
