//! `coracle node`.

mod add;
mod blueprint;
mod join;
mod real;

pub(crate) use join::follow;
pub(crate) use real::{RealNodeFlags, RealNodes};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add simulated nodes to a running cluster
    Add(add::Options),
    /// Print a command with which another machine can join, for a while
    Token(join::TokenOptions),
    /// Make this machine a node and run it in the foreground, until SIGINT or SIGTERM
    Join(join::JoinOptions),
    /// End this machine's pods, and remove what made it a node
    Reset(join::ResetOptions),
}

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Add(options) => add::run(options).await,
        Command::Token(options) => join::token(options).await,
        Command::Join(options) => join::join(options).await,
        Command::Reset(options) => join::reset(options).await,
    }
}
