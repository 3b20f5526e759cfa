//! The project's chores.

mod e2e;
mod initial;
mod schema;
mod system_packages;

use std::path::{Path, PathBuf};

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Run the tests that need outside programs, and install those that are missing
    E2e(e2e::Options),
    /// Regenerate crates/api/schema.txt from a Kubernetes release
    Schema(schema::Options),
    /// Regenerate the table of objects that a new cluster starts with
    Initial(initial::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::E2e(options) => e2e::run(&options),
        Task::Initial(options) => initial::run(&options),
        Task::Schema(options) => schema::run(&options),
    }
}

fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}
