//! The operations that change nothing.

pub(crate) mod auth;
pub(crate) mod columns;
pub(crate) mod describe;
pub(crate) mod events;
pub(crate) mod explain;
pub(crate) mod get;
pub(crate) mod listing;
pub(crate) mod logs;
pub(crate) mod orient;
mod output;
pub(crate) mod overview;
mod projection;
pub(crate) mod reach;
pub(crate) mod rollout;
pub(crate) mod top;
pub(crate) mod tree;
pub(crate) mod wait;

use regex::Regex;

pub(crate) const DEFAULT_ROWS: u16 = 100;

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|why| why.to_string().lines().last().unwrap_or_default().to_owned())
}

fn row_limit() -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=10_000)
}
