#![cfg(test)]

mod codecs;
mod views;
