//! Shell completions and manual pages, made from the commands' own grammar.

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Command, output};

fn grammar() -> clap::Command {
    let with_its_words = |stand_in: clap::Command| {
        coracle_agent::grammar().name("agent").about(stand_in.get_about().cloned().unwrap_or_default())
    };
    // Made anew, since completions would offer hidden commands too.
    let whole = Command::command().mut_subcommand("agent", with_its_words);
    clap::Command::new("coracle")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

pub(crate) fn print_completion(shell: Shell) -> Result<()> {
    // Into memory first, since the generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "coracle", &mut script);
    output::print(|out| out.write_all(&script))
}

pub(crate) fn write_pages(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(grammar(), folder))
        .with_context(|| format!("cannot write manual pages into {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unexplained(command: &clap::Command) -> Vec<String> {
        let is_bare = |argument: &clap::Arg| argument.get_help().is_none_or(|help| help.to_string().starts_with('['));
        let bare = command.get_arguments().filter(|argument| is_bare(argument) && !argument.is_hide_set());
        let own = bare.map(|argument| format!("{} {}", command.get_name(), argument.get_id()));
        own.chain(command.get_subcommands().flat_map(unexplained)).collect()
    }

    #[test]
    fn every_argument_says_what_it_is() {
        assert_eq!(unexplained(&grammar()), [""; 0]);
    }
}
