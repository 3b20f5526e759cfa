//! The archive that a release is: the binary, completions, manual pages, docs and licences.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{cargo, command, output, run};

const COMPLETIONS: [(&str, &str); 3] = [("bash", "coracle"), ("fish", "coracle.fish"), ("zsh", "_coracle")];

pub(crate) fn build() -> Result<()> {
    run(&mut cargo("build --release --locked"))?;
    let metadata: Value = serde_json::from_str(&output(&mut cargo("metadata --locked --format-version 1"))?)?;
    let target = Path::new(metadata["target_directory"].as_str().context("cargo names no target folder")?);
    let (name, scratch) = (format!("coracle-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION")), tempfile::tempdir()?);
    let (binary, folder) = (target.join("release/coracle"), scratch.path().join(&name));

    fs::create_dir_all(folder.join("completions"))?;
    let as_they_are = ["ARCHITECTURE.md", "LICENSE", "README.md", "docs", "examples"];
    run(command("cp").arg("-R").args(as_they_are).arg(&binary).arg(&folder))?;
    for (shell, file) in COMPLETIONS {
        fs::write(folder.join("completions").join(file), output(command(&binary).args(["completion", shell]))?)?;
    }
    run(command(&binary).arg("manual").arg(folder.join("man/man1")))?;
    fs::write(folder.join("THIRD-PARTY-LICENSES"), licences(&metadata)?)?;

    let archive = target.join(format!("{name}.tar.gz"));
    run(command("tar").arg("-czf").arg(&archive).arg("-C").arg(scratch.path()).arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}

/// Of each crate that is built into the binary: its licence's name, where its source is, and the notices that it carries.
fn licences(metadata: &Value) -> Result<String> {
    let tree = output(&mut cargo("tree --locked --edges normal,no-proc-macro --prefix none"))?;
    let linked = BTreeSet::from_iter(tree.lines().map(|line| line.trim_end_matches(" (*)")));
    let mut text = String::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let [name, version, licence, repository, manifest] =
            ["name", "version", "license", "repository", "manifest_path"]
                .map(|key| package[key].as_str().unwrap_or_default());
        if !linked.contains(format!("{name} v{version}").as_str()) {
            continue;
        }
        writeln!(text, "==== {name} {version}: {licence}\n{repository}\n")?;
        for file in walkdir::WalkDir::new(Path::new(manifest).with_file_name("")).sort_by_file_name() {
            let file = file?;
            let name = file.file_name().to_string_lossy().to_lowercase();
            let is_notice = ["licen", "copying", "copyright", "notice"].iter().any(|start| name.starts_with(start));
            if is_notice && file.file_type().is_file() && !name.ends_with(".rs") {
                writeln!(text, "{}", String::from_utf8_lossy(&fs::read(file.path())?))?;
            }
        }
    }
    Ok(text)
}
