//! `[accounts.NAME]` and `[providers.NAME]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use canopy_wire::choices::Route;
use canopy_wire::environment::Environment;
use canopy_wire::names::did_you_mean;
use canopy_wire::{ErrorCode, Refusal};
use serde::Deserialize;
use toml::Spanned;

use super::error::Fault;
use super::{CommandLine, Settings};

const LONGEST_ID: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccountTable {
    pub name: Option<String>,
    /// An existing config folder of the user's. If none is given, canopy creates one.
    pub dir: Option<PathBuf>,
    pub base_url: Option<BaseUrl>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub name: Option<String>,
    pub base_url: BaseUrl,
    pub token_env: Option<VariableName>,
    pub token_command: Option<CommandLine>,
    #[serde(default)]
    pub models: Models,
    #[serde(default, deserialize_with = "super::shell_syntax::variables")]
    pub env: Environment,
}

/// The provider's names for the models that the agent asks for. `default` replaces any that is missing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Models {
    pub default: Option<String>,
    pub opus: Option<String>,
    pub sonnet: Option<String>,
    pub haiku: Option<String>,
    pub subagent: Option<String>,
}

/// An API's base URL. Invariant: it holds no password or query, so it is safe on a command line.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(String);

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let url = url.trim().trim_end_matches('/');
        if !url.starts_with("https://") && !url.starts_with("http://") {
            return Err(r#"a base_url is like "https://api.example.com/anthropic""#);
        }
        if url.contains(|it: char| "@?#".contains(it) || it.is_whitespace() || it.is_control()) {
            return Err("a base_url takes no password, query or space");
        }
        Ok(Self(url.into()))
    }
}

impl BaseUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The name of an environment variable. It is validated because errors quote it, and a token pasted here by
/// mistake must not reach a log.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableName(String);

impl TryFrom<String> for VariableName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let fits = |it: char| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_';
        if name.is_empty() || !name.chars().all(fits) {
            return Err(r#"token_env is a variable's name in capitals, such as "MY_TOKEN""#);
        }
        Ok(Self(name))
    }
}

impl VariableName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Checks an account's id. The id names a folder, so it must also work on file systems that ignore case.
pub fn check_account_id(id: &str) -> Result<(), String> {
    let fits = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-_".contains(it);
    if id == Route::DEFAULT_ID {
        Err(format!("`{id}` stands for your usual login; give this account another name"))
    } else if (1..=LONGEST_ID).contains(&id.len()) && id.chars().all(fits) && !id.starts_with('-') {
        Ok(())
    } else {
        Err(format!("an account's name is 1 to {LONGEST_ID} small letters, digits, `-` and `_`"))
    }
}

impl Settings {
    pub(super) fn check_accounts(&self) -> Result<(), Fault> {
        for (id, table) in &self.accounts {
            check_account_id(id).map_err(|problem| Fault::at(table, problem))?;
        }
        for (id, table) in &self.providers {
            if table.get_ref().token_env.is_some() && table.get_ref().token_command.is_some() {
                let problem =
                    format!("[providers.{id}] takes token_env or token_command, not both");
                return Err(Fault::at(table, problem));
            }
        }
        self.sessions.account_order.iter().try_for_each(|id| {
            self.account_route(id.get_ref()).map(drop).map_err(|it| Fault::at(id, it.message))
        })
    }

    /// Each account's id and name: the usual login, and then the others in the file's order.
    pub fn accounts(&self) -> impl Iterator<Item = (&str, &str)> {
        let named = in_file_order(&self.accounts)
            .map(|(id, table)| (id, table.name.as_deref().unwrap_or(id)));
        [(Route::DEFAULT_ID, Route::DEFAULT_ID)].into_iter().chain(named)
    }

    pub fn providers(&self) -> impl Iterator<Item = (&str, &Provider)> {
        in_file_order(&self.providers)
    }

    /// The accounts that a new session may get when it names none, the preferred one first.
    pub fn account_order(&self) -> impl Iterator<Item = &str> {
        self.sessions.account_order.iter().map(|id| id.get_ref().as_str())
    }

    pub fn default_account(&self) -> &str {
        self.account_order().next().unwrap_or(Route::DEFAULT_ID)
    }

    pub fn account(&self, id: &str) -> Result<&AccountTable, Refusal> {
        self.accounts.get(id).map(Spanned::get_ref).ok_or_else(|| {
            let hint = did_you_mean(id, self.accounts().map(|(id, _)| id));
            ErrorCode::NoSuchAccount.because(format!(
                "no such account: {id:?}{hint}; `canopy account ls` lists them, and `canopy account add` makes one"
            ))
        })
    }

    pub fn provider(&self, id: &str) -> Result<&Provider, Refusal> {
        self.providers.get(id).map(Spanned::get_ref).ok_or_else(|| {
            let hint = did_you_mean(id, self.providers().map(|(id, _)| id));
            ErrorCode::NoSuchProvider.because(format!(
                "no such provider: {id:?}{hint}; describe it under [providers.NAME] in config.toml"
            ))
        })
    }

    pub fn account_route(&self, id: &str) -> Result<Route, Refusal> {
        match id {
            Route::DEFAULT_ID => Ok(Route::Default),
            _ => self.account(id).map(|_| Route::Account(id.into())),
        }
    }

    /// Resolves the account or provider that a client named, if any. A provider needs no login, so it takes
    /// precedence over an account.
    pub fn route(
        &self,
        account: Option<&str>,
        provider: Option<&str>,
    ) -> Result<Option<Route>, Refusal> {
        let account = account.filter(|id| !id.is_empty()).map(|id| self.account_route(id));
        match (account.transpose()?, provider.filter(|id| !id.is_empty())) {
            (_, Some(id)) => self.provider(id).map(|_| Some(Route::Provider(id.into()))),
            (account, None) => Ok(account),
        }
    }
}

fn in_file_order<T>(tables: &BTreeMap<String, Spanned<T>>) -> impl Iterator<Item = (&str, &T)> {
    let mut tables = Vec::from_iter(tables);
    tables.sort_by_key(|(_, table)| table.span().start);
    tables.into_iter().map(|(id, table)| (id.as_str(), table.get_ref()))
}
