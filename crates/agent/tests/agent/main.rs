//! The parts of the agent that need no cluster. The binary's tests cover the rest.

#![cfg(test)]

mod archive;
mod guard;
mod redactor;
mod toon;

#[test]
fn every_example_is_a_command() {
    for (command, examples) in coracle_agent::manual::EXAMPLES {
        for example in *examples {
            let words = shlex::split(&format!("{command} {example}")).unwrap();
            coracle_agent::check_usage(&words).unwrap();
        }
    }
}
