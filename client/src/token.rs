//! The secret that authenticates a network client.

use std::{fmt, io};

use sha2::{Digest, Sha256};

/// The prefix lets a secret scanner, or a person, recognise a leaked token.
const PREFIX: &str = "canopy_";

#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub const VARIABLE: &str = "CANOPY_TOKEN";

    pub fn mint() -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(PREFIX.to_owned() + &hex(&secret)))
    }

    /// Parses a token. Returns `None` unless `text` is one word that an HTTP header can carry.
    pub fn parse(text: &str) -> Option<Self> {
        let word = text.trim();
        (!word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic()))
            .then(|| Self(word.into()))
    }

    /// The hash, which is all that the daemon stores. A token is too random to need a salt or a
    /// slow hash.
    pub fn sha256(&self) -> String {
        sha256(&self.0)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Token(…)")
    }
}

pub(crate) fn sha256(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
