//! Lets a test say which platform canopy is on, and what that platform refuses. A release build ignores this.

/// The file in the user's home folder in which a test describes the platform, in words such as `mac keychain-locked`.
/// An environment variable would not work, because a service manager passes none on.
const FILE: &str = ".canopy-test-platform";

/// Whether the test's description of the platform has `word`. Returns `None` outside a test.
pub fn has(word: &str) -> Option<bool> {
    if !cfg!(debug_assertions) {
        return None;
    }
    let words = std::fs::read_to_string(std::env::home_dir()?.join(FILE)).ok()?;
    Some(words.split_whitespace().any(|it| it == word))
}
