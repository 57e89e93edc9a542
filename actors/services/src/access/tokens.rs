//! The named tokens that let a client connect from the network. Clients generate the tokens, so
//! only their hashes are ever stored here.

use canopy_client::Token;
use canopy_common::json_file::JsonFile;
use canopy_config::home::Home;
use canopy_wire::verbs::TokenRow;
use canopy_wire::{ErrorCode, Refusal};
use serde::{Deserialize, Serialize};
use tracing::info;

use super::{Grant, check_hash, same_hash};

const LONGEST_NAME: usize = 64;
const RELAY_SUFFIX: &str = "@relay";

fn is_plain(letter: char) -> bool {
    letter.is_alphanumeric() || "._-@".contains(letter)
}

pub struct Tokens(JsonFile<Vec<Stored>>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    name: String,
    sha256: String,
    created_at: u64,
}

impl Tokens {
    pub fn new(home: &Home) -> Self {
        Self(JsonFile::at(home.data().join("tokens.json")))
    }

    pub async fn check(&self, token: &Token) -> Result<Option<Grant>, Refusal> {
        let known = self.0.watch().await?;
        let sha256 = token.sha256();
        let is_it = move |it: &Stored| same_hash(&it.sha256, &sha256);
        let name = known.borrow().iter().find(|it| is_it(it)).map(|it| it.name.clone());
        Ok(name.map(|name| Grant::new(name, None, known, move |known| known.iter().any(&is_it))))
    }

    pub async fn list(&self) -> Result<Vec<TokenRow>, Refusal> {
        let row = |it: &Stored| TokenRow { name: it.name.clone(), created_at: it.created_at };
        Ok(self.0.watch().await?.borrow().iter().map(row).collect())
    }

    pub async fn add(&self, name: String, sha256: String) -> Result<(), Refusal> {
        let invalid = |why: String| Err(ErrorCode::InvalidParams.because(why));
        if !name.chars().all(is_plain) || !(1..=LONGEST_NAME).contains(&name.chars().count()) {
            return invalid(format!(
                "a token's name is up to {LONGEST_NAME} letters, digits or ._-@"
            ));
        }
        check_hash(&sha256)?;
        self.0
            .edit(|known| match known.iter().find(|it| it.name == name || it.sha256 == sha256) {
                Some(same) if same.name == name && same.sha256 == sha256 => Ok(()),
                Some(Stored { name, .. }) => {
                    invalid(format!("the token `{name}` exists; revoke it, or choose another name"))
                }
                None => {
                    known.push(Stored {
                        name: name.clone(),
                        sha256,
                        created_at: canopy_shim::now() / 1000,
                    });
                    Ok(())
                }
            })
            .await
            .inspect(|()| info!(name, "token created"))
    }

    /// Revokes the token that `machine` got through the relay, if any, and adds the one with this
    /// hash in its place.
    pub async fn replace_for_machine(
        &self,
        machine: &str,
        sha256: Option<String>,
    ) -> Result<(), Refusal> {
        let letters = machine.chars().map(|it| if is_plain(it) { it } else { '_' });
        let name =
            String::from_iter(letters.take(LONGEST_NAME - RELAY_SUFFIX.len())) + RELAY_SUFFIX;
        if self.list().await?.iter().any(|token| token.name == name) {
            self.revoke(&name).await?;
        }
        match sha256 {
            Some(sha256) => self.add(name, sha256).await,
            None => Ok(()),
        }
    }

    pub async fn revoke(&self, name: &str) -> Result<(), Refusal> {
        let unknown =
            || ErrorCode::InvalidParams.because("no such token; `canopy token ls` lists them");
        self.0
            .edit(|known| {
                known.extract_if(.., |it| it.name == name).next().map(drop).ok_or_else(unknown)
            })
            .await
            .inspect(|()| info!(name, "token revoked"))
    }
}
