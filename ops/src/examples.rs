//! The "Examples:" section at the end of a command's help.

macro_rules! examples {
    ($($line:literal),+) => {
        concat!("Examples:", $("\n  ", $line),+)
    };
}
pub(crate) use examples;
