//! Where canopy keeps its files, and what `config.toml` says.

pub mod home;
pub mod settings;
