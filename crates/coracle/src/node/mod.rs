//! `coracle node`.

mod add;
mod blueprint;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add simulated nodes to a running cluster
    Add(add::Options),
}

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Add(options) => add::run(options).await,
    }
}
