//! `[notify]`: when to tell someone that a session needs them, and through which channels.

use std::fmt;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use super::duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    pub on: Vec<Occasion>,
    /// How long a user counts as present after a key press or click. It is also the longest that the
    /// notification of a request is held back while they are present.
    #[serde(deserialize_with = "duration::finite")]
    pub away_after: Duration,
    /// The other machines whose sessions also cause notifications. The default is all of them.
    pub machines: Option<Vec<String>>,
    pub desktop: bool,
    #[serde(deserialize_with = "topic")]
    pub ntfy: Option<Receiver>,
    #[serde(deserialize_with = "receiver")]
    pub webhook: Option<Receiver>,
    /// The address at which a browser's push service may contact this sender.
    #[serde(deserialize_with = "contact")]
    pub contact: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Asking,
    Finished,
    Failed,
    Parked,
}

/// An ntfy topic or a webhook. Its URL is often as secret as its token, so neither is ever shown.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    #[serde(deserialize_with = "web_url")]
    pub url: Url,
    #[serde(default, deserialize_with = "token")]
    pub token: Option<String>,
    /// Whether notifications to this receiver may include titles, commands and replies.
    #[serde(default)]
    pub details: bool,
    /// Whether to notify this receiver of other machines' sessions. It is off by default, because those
    /// machines may well post to the same address themselves.
    #[serde(default)]
    pub other_machines: bool,
}

impl Default for Notify {
    fn default() -> Self {
        Self {
            on: vec![Occasion::Asking, Occasion::Finished, Occasion::Failed, Occasion::Parked],
            away_after: Duration::from_mins(1),
            machines: None,
            desktop: false,
            ntfy: None,
            webhook: None,
            contact: None,
        }
    }
}

impl Receiver {
    /// The last part of the path, which is an ntfy topic's name.
    pub fn topic(&self) -> &str {
        self.url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Receiver").finish_non_exhaustive()
    }
}

fn topic<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Receiver>, D::Error> {
    let receiver = input.deserialize_any(UrlOrTable)?;
    let fits = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    if (1..=64).contains(&receiver.topic().len()) && receiver.topic().chars().all(fits) {
        return Ok(Some(receiver));
    }
    Err(Error::custom(
        r#"an ntfy URL ends in a topic of up to 64 letters, digits, - and _, as in "https://ntfy.sh/TOPIC""#,
    ))
}

fn receiver<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Receiver>, D::Error> {
    input.deserialize_any(UrlOrTable).map(Some)
}

struct UrlOrTable;

impl<'de> Visitor<'de> for UrlOrTable {
    type Value = Receiver;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a URL in quotes, or a table with `url`")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Receiver, E> {
        Ok(Receiver { url: parse_url(text)?, token: None, details: false, other_machines: false })
    }

    fn visit_map<M: MapAccess<'de>>(self, table: M) -> Result<Receiver, M::Error> {
        Receiver::deserialize(MapAccessDeserializer::new(table))
    }
}

fn web_url<'de, D: Deserializer<'de>>(input: D) -> Result<Url, D::Error> {
    parse_url(&String::deserialize(input)?)
}

fn parse_url<E: Error>(text: &str) -> Result<Url, E> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| E::custom("expected a URL that begins with https:// or http://"))
}

fn token<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let token = String::deserialize(input)?.trim().to_owned();
    if !token.is_empty() && token.chars().all(|it| it.is_ascii_graphic()) {
        return Ok(Some(token));
    }
    Err(Error::custom("a token is one word of ASCII, without `Bearer`"))
}

fn contact<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(input)?;
    match text.trim() {
        url if url.starts_with("https://") || url.starts_with("mailto:") => Ok(Some(url.into())),
        address if address.contains('@') => Ok(Some(format!("mailto:{address}"))),
        _ => Err(Error::custom("expected an email address, or a URL that begins with https://")),
    }
}
