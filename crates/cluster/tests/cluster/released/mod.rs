//! What earlier releases wrote must open whole. These files are never made again: a new format adds its own.
//!
//! All hold one cluster. The second folder was left by a kill, and its keys are good for nothing else.

use std::io::{BufRead, BufReader};

use coracle_cluster::{Builder, Cluster};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::{Files, administrator, bare, json, send};

const SNAPSHOT: &[u8] = include_bytes!("snapshot-1.gz");

fn from_folder(files: &Files, archive: &[u8]) -> Builder {
    tar::Archive::new(GzDecoder::new(archive)).unpack(files.path("data")).unwrap();
    bare().nodes(1).data_dir(files.path("data"))
}

/// Each object of the namespace `kept` reads as the snapshot has it.
async fn assert_whole(cluster: Cluster) {
    let (client, lines) = (administrator(&cluster).await, BufReader::new(GzDecoder::new(SNAPSHOT)).lines());
    let objects = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let kept = Vec::from_iter(objects.filter(|it| it["metadata"]["namespace"] == "kept" && it["kind"] != "Event"));
    assert_eq!(kept.len(), 12);
    for mut want in kept {
        let [version, kind, name] =
            [&want["apiVersion"], &want["kind"], &want["metadata"]["name"]].map(|it| it.as_str().unwrap());
        let (root, plural) = (if version == "v1" { "api" } else { "apis" }, kind.to_lowercase());
        let line = format!("GET /{root}/{version}/namespaces/kept/{}s/{name}", plural.trim_end_matches('s'));
        let got = json(&send(&client, &line, &[], "").await);
        want["metadata"]["resourceVersion"] = got["metadata"]["resourceVersion"].clone();
        assert_eq!(got, want);
    }
}

#[tokio::test]
async fn a_folder_of_format_1_opens_whole() {
    let files = Files::new();
    assert_whole(from_folder(&files, include_bytes!("folder-1.tar.gz")).start().await.unwrap()).await;
}

#[tokio::test]
async fn a_folder_of_format_2_opens_whole() {
    let files = Files::new();
    let keys = files.with("keys", include_str!("encryption.yaml")).unwrap();
    let builder = from_folder(&files, include_bytes!("folder-2.tar.gz")).encryption_provider_config(keys);
    assert_whole(builder.start().await.unwrap()).await;
}

#[tokio::test]
async fn a_snapshot_of_format_1_opens_whole() {
    let files = Files::new();
    let builder = Cluster::builder().controllers("none").snapshot(files.with("snapshot", SNAPSHOT).unwrap());
    assert_whole(builder.start().await.unwrap()).await;
}
