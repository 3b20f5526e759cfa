//! A store on etcd, in upstream's layout, which any number of servers may share.
//!
//! Reads are still served from memory. One watch copies every change into the store, each write is a transaction of its
//! own, and a read that must be current first asks etcd for its revision and waits for the watch to get there.

mod barrier;
mod client;
mod compaction;
mod follow;
mod layout;
mod leases;
mod pages;
mod replica;
mod restore;
mod rpc;
mod upstream;
mod write;

pub use client::{Client, Tls};
pub use layout::{Flaw, Layout, Location};
pub use replica::{Options, open};
pub use upstream::Upstream;
