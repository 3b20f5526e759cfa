//! What can be tried without being a node. The rest is in the `real_nodes` tests of the command line.

#![cfg(test)]

mod dns;
mod invitation;
