#![cfg(test)]

mod network;
