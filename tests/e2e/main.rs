//! The image and the chart on a real node, which `make e2e` starts. Each test can be run alone, by its name.

#![allow(clippy::panic, clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

mod guest;
mod installation;
mod node;
mod pages;
mod pods;
mod probe;
mod running;
