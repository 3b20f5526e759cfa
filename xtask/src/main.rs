//! The project's chores.

mod dist;
mod initial;
mod order;
mod schema;
mod shell;
mod system_packages;
mod tools;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use shell::{cargo, command, output, run};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Run the tests that need outside programs, and install those that are missing
    E2e {
        /// Run only the tests whose names hold this
        filter: Option<String>,
    },
    /// Check the types of the Python that is not a test
    Types,
    /// Measure the figures of docs/performance.md
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Build an archive with the binary, completions, manual pages and licences
    Dist,
    /// Regenerate crates/coracle/order.ld. It needs valgrind, nm and curl
    Order(order::Options),
    /// Regenerate crates/api/schema.txt from a Kubernetes release
    Schema(schema::Options),
    /// Regenerate the table of objects that a new cluster starts with
    Initial(initial::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::E2e { filter } => {
            system_packages::install()?;
            // The whole workspace gives each dependency the features that `cargo test --workspace` has already built.
            let mut tests = cargo("test --workspace --locked --test cli --test store -- --ignored");
            run(tests.args(filter).env("PATH", tools::path()?))
        }
        Task::Types => {
            let files = output(command("git").args(["ls-files", "*.py", ":!*/tests/*"]))?;
            let mypy = ["-m", "mypy", "--strict", "--ignore-missing-imports", "--cache-dir=target/mypy"];
            run(command("python3").args(mypy).args(files.lines()).env("PATH", tools::path()?))
        }
        Task::Bench { words } => {
            run(cargo("bench --locked --bench figures --").args(words).env("PATH", tools::path()?))
        }
        Task::Dist => dist::build(),
        Task::Initial(options) => initial::run(&options),
        Task::Order(options) => order::write(&options),
        Task::Schema(options) => schema::run(&options),
    }
}

fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}
