//! A Kubernetes command line for AI agents.
//!
//! A `Command` is one typed operation, which the shell and the MCP tools spell in their own ways. It reaches the
//! cluster through a `Link`, whose every request passes the route guard, and gives an `Answer`, which passes the
//! redactor and the size limiter. A write verb gives a plan, and only `confirm` holds a link that can change anything.

pub mod access;
pub mod answer;
mod call;
mod change;
mod command;
mod diagnose;
mod disk;
pub mod error;
mod flags;
mod link;
mod loose;
pub mod manual;
mod mcp;
mod plan;
mod read;
pub mod redact;
mod run;
pub mod session;
mod setup;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use answer::Answer;
use call::{Call, Caller};
use clap::error::ErrorKind;
use command::{Command, Line};
use error::{Code, Error, usage};
use flags::Flags;
use itertools::Itertools;

/// Takes the words after `coracle agent`.
pub fn main(words: impl Iterator<Item = OsString>) -> ExitCode {
    let words = Vec::from_iter(words);
    let (text, status) = match Line::read(&words) {
        Ok(Line { command: Some(Command::Mcp(options)), flags }) => match options.serve(&flags) {
            Ok(()) => (String::new(), 0),
            Err(error) => failure(flags, Caller::Shell, &error),
        },
        Ok(line) => perform(line, Caller::Shell),
        Err(help) if matches!(help.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) => (help.to_string(), 0),
        Err(mistake) => {
            let flags = Flags { json: words.iter().any(|word| word == "--json"), ..Flags::default() };
            failure(flags, Caller::Shell, &misuse(&mistake, &words))
        }
    };
    // A reader that leaves early, as `head` does, is no failure.
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => ExitCode::FAILURE,
        _ => status.into(),
    }
}

/// Every command and flag.
pub fn grammar() -> clap::Command {
    Line::grammar()
}

/// Whether these words are a command.
pub fn check_usage(words: &[String]) -> Result<(), Error> {
    Line::read(words).map(drop).map_err(usage)
}

/// The answer's text, and the exit status. Each call has a thread and a runtime to itself, so no operation need be `Send`.
fn perform(Line { command, flags }: Line, caller: Caller) -> (String, u8) {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(cause) => return failure(flags, caller, &Code::LocalFailure.says(cause)),
    };
    let call = Call::new(flags, caller);
    let answer = runtime.block_on(run::answer(&call, command.as_ref()));
    runtime.shutdown_background();
    let status = answer.exit_status;
    (answer.render(&call), status)
}

fn failure(flags: Flags, caller: Caller, error: &Error) -> (String, u8) {
    let call = Call::new(flags, caller);
    let answer = Answer::failure(&call, error);
    let status = answer.exit_status;
    (answer.render(&call), status)
}

/// The parser's complaint and tips in one line, with the help of the command that was meant.
fn misuse(mistake: &clap::Error, words: &[impl AsRef<std::ffi::OsStr>]) -> Error {
    let (grammar, text) = (Line::grammar(), mistake.to_string());
    let names = words.iter().scan(&grammar, |command, word| {
        Some(command.find_subcommand(word).inspect(|inner| *command = inner).map(clap::Command::get_name))
    });
    let complaint =
        text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let complaint = match mistake.kind() {
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => "this command needs more words".to_owned(),
        _ => complaint.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).join(" "),
    };
    usage(complaint.trim_start_matches("error: ")).fixed_by(["help"].into_iter().chain(names.flatten()).join(" "))
}
