//! A folder that cannot be used is named as such, and left as it was.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::{contents, object, open, put};

async fn filled() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    for n in 0..20 {
        put(&store, object(store.collection("maps"), &format!("a/{n:02}"), &[n; 2000])).await;
    }
    folder
}

/// The refusal, if there is one.
fn try_opening(folder: &Path) -> Option<String> {
    let before = contents(folder);
    match open(folder) {
        Ok(store) => {
            let snapshot = store.snapshot(store.collection("maps"));
            assert!(snapshot.iter(None).map(|object| object.body().to_vec()).eq((0..20).map(|n| vec![n; 2000])));
            None
        }
        Err(refusal) => {
            assert!(contents(folder) == before, "changed, though {refusal}");
            Some(refusal)
        }
    }
}

#[tokio::test]
async fn a_folder_in_use_is_refused() {
    let folder = filled().await;
    let _first = open(folder.path()).unwrap();
    assert!(try_opening(folder.path()).unwrap().contains("is in use by another coracle"));
}

#[tokio::test]
async fn missing_emptied_and_newer_files_are_refused() {
    for (file, content, phrase) in [
        ("format", Some("3\n"), "has format 3"),
        ("format", Some("junk"), "is damaged"),
        ("format", None, "is damaged"),
        ("objects.redb", None, "is damaged"),
        ("objects.redb", Some(""), "is damaged"),
        ("objects.redb", Some("junk"), "is damaged"),
    ] {
        let folder = filled().await;
        let path = folder.path().join(file);
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        let refusal = try_opening(folder.path()).unwrap();
        assert!(refusal.contains(phrase), "{refusal}");
    }
}

#[tokio::test]
async fn a_flipped_byte_or_a_cut_is_refused_or_harmless() {
    let (folder, mut random, mut refused) = (filled().await, fastrand::Rng::with_seed(1), 0);
    let path = folder.path().join("objects.redb");
    let whole = fs::read(&path).unwrap();
    for round in 0..150 {
        let mut bytes = whole.clone();
        match round % 3 {
            0 => bytes[random.usize(..whole.len())] ^= 1 << random.u8(..8),
            1 => bytes[random.usize(..320)] ^= 1 << random.u8(..8),
            _ => bytes.truncate(random.usize(..whole.len())),
        }
        fs::write(&path, bytes).unwrap();
        refused += usize::from(try_opening(folder.path()).is_some());
    }
    assert!(refused > 50);
}

#[tokio::test]
async fn a_first_start_that_was_cut_short_starts_over() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "1\n").unwrap();
    fs::write(folder.path().join("objects.redb.new"), "half").unwrap();
    assert_eq!(open(folder.path()).unwrap().revision(), 1);
}
