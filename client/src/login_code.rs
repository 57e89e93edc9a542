//! A single-use code that a browser exchanges for a device token.

use std::io;

use canopy_wire::verbs::CodeKind;

/// Crockford's base 32, which has no I, L, O or U to mistake for something else.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
/// The length of a code that a person types.
const TYPED: usize = 8;
/// The length of a code in a link: the fewest characters that hold 256 bits.
const LINKED: usize = 52;

/// Invariant: [`TYPED`] or [`LINKED`] characters of the alphabet.
pub struct LoginCode(String);

impl LoginCode {
    pub fn mint(kind: CodeKind) -> io::Result<Self> {
        let mut random = vec![0; if kind == CodeKind::Typed { TYPED } else { LINKED }];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(random.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()))
    }

    /// Parses a code as a person may have typed it. Case, spaces, dashes and full-width forms make no difference, and a
    /// letter that the alphabet lacks is read as the character that it resembles.
    pub fn parse(text: &str) -> Option<Self> {
        let narrow = |it: char| match it {
            '！'..='～' => char::from_u32(u32::from(it) - 0xFEE0).unwrap_or(it),
            _ => it,
        };
        let meant = |it: char| match it.to_ascii_uppercase() {
            'O' => '0',
            'I' | 'L' => '1',
            'U' => 'V',
            other => other,
        };
        let code: String =
            text.chars().map(narrow).filter(|it| it.is_alphanumeric()).map(meant).collect();
        (code.is_ascii() && [TYPED, LINKED].contains(&code.len())).then_some(Self(code))
    }

    pub fn is_typed(&self) -> bool {
        self.0.len() == TYPED
    }

    pub fn sha256(&self) -> String {
        crate::token::sha256(&self.0)
    }

    /// The code with a dash in the middle, so that it is easier to copy.
    pub fn in_halves(&self) -> String {
        let (first, second) = self.0.split_at(self.0.len() / 2);
        format!("{first}-{second}")
    }

    /// A login link. The code is in the fragment, which a browser sends to no server or proxy.
    pub fn link(&self, base: &str) -> String {
        format!("{base}/#login={}", self.0)
    }
}
