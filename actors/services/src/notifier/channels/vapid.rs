//! The VAPID key that identifies this daemon to push services (RFC 8292). The key is created on first use.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use canopy_common::json_file::JsonFile;
use canopy_common::storage_refusal;
use canopy_config::home::Home;
use canopy_wire::{Refusal, json};
use serde_json::{Value, json};
use web_push_native::p256::ecdsa::signature::Signer;
use web_push_native::p256::ecdsa::{Signature, SigningKey};
use web_push_native::p256::elliptic_curve::rand_core::OsRng;

const FILE: &str = "push-key.json";
/// For how many seconds the same token is reused, because Apple wants tokens to change rarely. A
/// token stays valid for one more period after that.
const PERIOD: u64 = 6 * 3600;

pub struct PushIdentity(JsonFile<String>);

impl PushIdentity {
    pub fn new(home: &Home) -> Self {
        Self(JsonFile::at(home.data().join(FILE)))
    }

    pub async fn public_key(&self) -> Result<String, Refusal> {
        Ok(public_key(&self.key().await?))
    }

    /// The `Authorization` header for the push service at `origin`.
    pub async fn authorization(&self, origin: &str, contact: &str) -> Result<String, Refusal> {
        let key = self.key().await?;
        let expiry = (canopy_shim::now() / 1000 / PERIOD + 2) * PERIOD;
        let part = |fields: Value| BASE64.encode(json::to_vec(&fields));
        let header = part(json!({"typ": "JWT", "alg": "ES256"}));
        let signed = header + "." + &part(json!({"aud": origin, "exp": expiry, "sub": contact}));
        let signature: Signature = key.sign(signed.as_bytes());
        Ok(format!(
            "vapid t={signed}.{}, k={}",
            BASE64.encode(signature.to_bytes()),
            public_key(&key)
        ))
    }

    async fn key(&self) -> Result<SigningKey, Refusal> {
        let load_or_make = |secret: &mut String| {
            if secret.is_empty() {
                *secret = BASE64.encode(SigningKey::random(&mut OsRng).to_bytes());
            }
            let key = BASE64.decode(secret).ok().and_then(|it| SigningKey::from_slice(&it).ok());
            key.ok_or_else(|| storage_refusal(format!("{FILE} holds no key")))
        };
        self.0.edit(load_or_make).await
    }
}

fn public_key(key: &SigningKey) -> String {
    BASE64.encode(key.verifying_key().to_encoded_point(false))
}
