use std::os::unix::fs::PermissionsExt;

use coracle_agent::error::Code;
use coracle_agent::session::archive::{pack, unpack};
use tar::{Builder, EntryType, Header};

/// The library refuses to write bad names, so they go straight into the header.
fn archive(entries: &[(&str, EntryType)]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (name, sort) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*sort);
        header.set_size(0);
        header.set_cksum();
        builder.append(&header, &[][..]).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn a_folder_comes_back_private_and_never_over_another() {
    let root = tempfile::tempdir().unwrap();
    let [source, copy] = ["source", "copy"].map(|name| root.path().join(name));
    let inner = format!("{}/a", "long".repeat(40));
    std::fs::create_dir_all(source.join(&inner).parent().unwrap()).unwrap();
    std::fs::write(source.join(&inner), "abc").unwrap();
    let (bytes, sent) = pack(&source, "data").unwrap();
    let received = unpack(&bytes[..], "data", &copy).unwrap();
    assert!(sent[0].sha256.starts_with("ba7816bf") && received[0].sha256 == sent[0].sha256);
    assert_eq!(std::fs::read(&received[0].path).unwrap(), b"abc");
    assert_eq!(copy.join(&inner).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(unpack(&bytes[..], "data", &source).is_err());
    std::os::unix::fs::symlink("../copy", source.join("link")).unwrap();
    assert_eq!(pack(&source, "data").unwrap_err().code, Code::PathRefused);
}

#[test]
fn an_archive_that_escapes_or_is_damaged_leaves_nothing() {
    use EntryType::*;
    let root = tempfile::tempdir().unwrap();
    let outside = root.path().join("outside").display().to_string();
    let bad = [
        ("data/../outside", Regular),
        (&outside, Regular),
        ("other", Regular),
        ("data/a", Regular),
        ("data/a/b", Regular),
    ];
    let bad = bad.into_iter().chain([Symlink, Link, Char, Fifo].map(|sort| ("data/b", sort)));
    let mut archives =
        Vec::from_iter(bad.map(|entry| (archive(&[("./data/a", Regular), entry]), Code::ArchiveRefused)));
    let mut damaged = archive(&[("data/a", Regular)]);
    damaged[1] ^= 1;
    let names = Vec::from_iter((0..101).map(|at| format!("data/{at}")));
    let many = archive(&Vec::from_iter(names.iter().map(|name| (name.as_str(), Regular))));
    archives.extend([(damaged, Code::ArchiveRefused), (Vec::new(), Code::ArchiveRefused), (many, Code::TransferLimit)]);
    for (bytes, code) in archives {
        assert_eq!(unpack(&bytes[..], "data", &root.path().join("copy")).unwrap_err().code, code);
        assert_eq!(root.path().read_dir().unwrap().count(), 0);
    }
}
