#![cfg(test)]

mod api;
mod pod_admission;
