//! The Web Push channel, which sends through a browser's push service (RFC 8030). Messages are
//! encrypted so that only the browser can read them (RFC 8291).

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use canopy_config::settings::{PublicUrl, Settings};
use canopy_wire::json;
use canopy_wire::verbs::{PushMessage, SubscribePush};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE};
use web_push_native::Auth;
use web_push_native::p256::PublicKey;
use xxhash_rust::xxh3::xxh3_128;

use super::{Channel, Failure, Notice, Sending, http};
use crate::access::Subscriber;
use crate::access::is_loopback;
use crate::notifier::Notifier;

const LONGEST_ENDPOINT: usize = 4096;
/// Seconds for which the service keeps a push for a device that is off.
const TTL: u32 = 12 * 3600;
/// The fallback contact. Apple refuses a token that has no contact, or whose contact is under a
/// domain that cannot exist on the public internet.
const FALLBACK_CONTACT: &str = "mailto:canopy@example.com";
const PRIVATE_DOMAINS: &[&str] = &[
    "arpa",
    "corp",
    "example",
    "home",
    "internal",
    "invalid",
    "lan",
    "local",
    "localdomain",
    "localhost",
    "test",
];
/// The bytes of an encrypted body that hold its record size.
const RECORD_SIZE: Range<usize> = 16..20;

/// A validated push subscription. Invariant: the daemon is allowed to post to `endpoint`.
pub struct Subscription {
    endpoint: Url,
    public: PublicKey,
    auth: Auth,
}

impl Subscription {
    pub fn check(SubscribePush { endpoint, keys }: &SubscribePush) -> Result<Self, &'static str> {
        let endpoint = Url::parse(endpoint).ok().filter(may_post_to).ok_or(
            "`endpoint` must be an https:// URL with a public host name and no login, as a browser gives it",
        )?;
        let bytes = |text: &str| BASE64.decode(text.trim_end_matches('=')).ok();
        let public = bytes(&keys.p256dh).and_then(|it| PublicKey::from_sec1_bytes(&it).ok());
        let auth = bytes(&keys.auth).and_then(|it| <[u8; 16]>::try_from(it).ok());
        Ok(Self {
            endpoint,
            public: public.ok_or("`keys.p256dh` must be a P-256 public key, in base64url")?,
            auth: auth.ok_or("`keys.auth` must be 16 bytes, in base64url")?.into(),
        })
    }
}

/// Whether the daemon may post to a URL that a client chose. Apart from loopback, only HTTPS to a
/// host name is allowed, so the receiver must have a trusted certificate for that name.
fn may_post_to(url: &Url) -> bool {
    let has_name = url.domain().is_some_and(|name| name.trim_end_matches('.').contains('.'));
    let is_reachable = match url.scheme() {
        "https" => has_name || is_loopback(url),
        "http" => is_loopback(url),
        _ => false,
    };
    let has_login = !url.username().is_empty() || url.password().is_some();
    is_reachable && !has_login && url.as_str().len() <= LONGEST_ENDPOINT
}

pub struct WebPush(pub Subscriber);

impl Channel for WebPush {
    fn kind(&self) -> &'static str {
        "web_push"
    }

    fn id(&self) -> &str {
        &self.0.id
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn send<'a>(&'a self, notifier: &'a Notifier, notice: &'a Notice) -> Sending<'a> {
        Box::pin(send(notifier, &self.0.subscription, notice))
    }
}

async fn send(notifier: &Notifier, to: &SubscribePush, notice: &Notice) -> Result<(), Failure> {
    let Subscription { endpoint, public, auth } =
        Subscription::check(to).map_err(|why| Failure::Final(why.into()))?;
    let message = message(notice);
    let mut body = web_push_native::encrypt(json::to_vec(&message), &public, &auth)
        .map_err(|error| Failure::Final(error.to_string()))?;
    // The library states the record's exact size, and RFC 8291 asks for a greater one.
    body[RECORD_SIZE].copy_from_slice(&4096u32.to_be_bytes());
    let origin = endpoint.origin().ascii_serialization();
    let identity = &notifier.identity;
    let authorization =
        identity.authorization(&origin, &contact(&notifier.config.settings())).await;
    let request = http::post(endpoint)
        .await?
        .header(AUTHORIZATION, authorization.map_err(|refusal| Failure::Final(refusal.message))?)
        .header(CONTENT_ENCODING, "aes128gcm")
        .header(CONTENT_TYPE, "application/octet-stream")
        .header("ttl", TTL)
        .header("urgency", if notice.is_urgent() { "high" } else { "normal" })
        // The push service can read the topic, so send a hash. Apple also decodes the topic, so it
        // must be valid base64url.
        .header("topic", BASE64.encode(xxh3_128(message.tag.as_bytes()).to_be_bytes()));
    match http::finish(request.body(body)).await {
        Err(Failure::Gone(cause)) => {
            // If the removal cannot be saved, the next push gets the same answer and tries again.
            let _ = notifier.devices.forget_push(to.clone()).await;
            Err(Failure::Final(format!(
                "{cause}: the subscription has ended; turn notifications on again there"
            )))
        }
        outcome => outcome,
    }
}

fn message(notice: &Notice) -> PushMessage {
    let tag = notice.request_id.clone().or(notice.key.map(|key| key.to_string()));
    PushMessage {
        title: notice.private_headline(),
        body: notice.private.detail.clone(),
        tag: tag.unwrap_or("test".into()),
        key: notice.key,
        request_id: notice.request_id.clone(),
        allow_option_id: notice.private.allow_option_id.clone(),
        deny_option_id: notice.private.deny_option_id.clone(),
    }
}

fn contact(settings: &Settings) -> String {
    let site = settings.http.public_url.as_ref().filter(|url| is_on_the_internet(url));
    let site = site.map(|url| format!("https://{}", url.host));
    settings.notify.contact.clone().or(site).unwrap_or(FALLBACK_CONTACT.into())
}

fn is_on_the_internet(url: &PublicUrl) -> bool {
    let top = url.host.rsplit_once('.').map_or("", |(_, top)| top);
    url.origin.starts_with("https://")
        && top.starts_with(|it: char| it.is_ascii_alphabetic())
        && !PRIVATE_DOMAINS.contains(&top)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contact_is_one_that_apple_takes() {
        let behind = |url: &str| {
            let mut settings = Settings::default();
            settings.http.public_url = Some(url.to_owned().try_into().unwrap());
            contact(&settings)
        };
        assert_eq!(behind("https://mini.tail1.ts.net:8443"), "https://mini.tail1.ts.net");
        for host in ["localhost:8443", "mini", "mini.local", "a.home.arpa", "192.0.2.1", "[::1]"] {
            assert_eq!(behind(&format!("https://{host}")), FALLBACK_CONTACT, "{host}");
        }
    }

    #[test]
    fn an_endpoint_is_https_to_a_name_or_on_this_machine() {
        let passes = |url| may_post_to(&Url::parse(url).unwrap());
        for good in [
            "https://push.example/a?b",
            "http://127.0.0.1:9/a",
            "http://[::1]/",
            "http://localhost/",
        ] {
            assert!(passes(good), "{good}");
        }
        for bad in [
            "http://push.example/a",
            "http://localhost.example/",
            "https://192.0.2.1/",
            "https://3221225985/",
            "https://[2001:db8::1]/",
            "https://printer./",
            "https://me:secret@push.example/",
            "ftp://127.0.0.1/",
        ] {
            assert!(!passes(bad), "{bad}");
        }
    }
}
