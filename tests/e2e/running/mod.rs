//! Tests that share one installation, each in namespaces of its own.

pub mod adopt;
mod contain;
mod enforce;
mod explain;
mod files;
mod home;
mod isolation;
mod postgres;
mod replicas;
