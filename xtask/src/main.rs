//! The project's chores.

mod schema;

use std::path::{Path, PathBuf};

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Regenerate crates/api/schema.txt from a Kubernetes release
    Schema(schema::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Schema(options) => schema::run(&options),
    }
}

fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}
