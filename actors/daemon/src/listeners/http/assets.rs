//! Serves the web console's files. They hold no secret, so a request for them needs no token.

use std::cell::RefCell;
use std::collections::HashMap;

use bytes::Bytes;
use canopy_common::off_thread;
use canopy_config::settings::PublicUrl;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use hyper::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG,
    HOST, HeaderName, HeaderValue, IF_NONE_MATCH, REFERRER_POLICY, VARY, X_FRAME_OPTIONS,
};
use hyper::{HeaderMap, StatusCode};
use xxhash_rust::xxh3::xxh3_64;

use super::message::{Response, header_items, text, with_header};

/// A file of the web console, built into the binary.
#[derive(Debug)]
pub struct Asset {
    /// The file's URL path, with its leading slash.
    pub path: &'static str,
    pub mime: &'static str,
    pub brotli: &'static [u8],
}

/// The path of the HTML document that the console loads an agent's own web page into.
const FRAME: &str = "/frame.html";
/// The content security policy of [`FRAME`]. It gives that document an origin of its own however it
/// is opened, and no access to the network.
const FRAME_POLICY: &str = "sandbox allow-scripts allow-forms; default-src 'none'; \
    script-src 'unsafe-inline' blob:; style-src 'unsafe-inline' blob:; worker-src blob:; \
    img-src data: blob:; media-src data: blob:; font-src data: blob:; frame-ancestors 'self'; \
    base-uri 'none'; form-action 'none'";

type Unpacking = Shared<LocalBoxFuture<'static, Option<Bytes>>>;

pub struct Assets {
    all: &'static [Asset],
    /// The decompressed files. Each is decompressed only once, even if the client that first asked
    /// for it has left.
    plain: RefCell<HashMap<&'static str, Unpacking>>,
}

impl Assets {
    pub fn new(all: &'static [Asset]) -> Self {
        Self { all, plain: RefCell::default() }
    }

    pub fn find(&self, path: &str) -> Option<&'static Asset> {
        let path = if path == "/" { "/index.html" } else { path };
        self.all.iter().find(|asset| asset.path == path)
    }

    pub async fn serve(
        &self,
        asset: &'static Asset,
        request: &HeaderMap,
        public_url: Option<&PublicUrl>,
    ) -> Response {
        // The ETag is weak, because the compressed and the plain encoding share it.
        let tag = format!("W/\"{:016x}\"", xxh3_64(asset.brotli));
        let is_cached = |known: &str| known == "*" || known.trim_start_matches("W/") == &tag[2..];
        let mut response = if header_items(request, IF_NONE_MATCH).any(is_cached) {
            text(StatusCode::NOT_MODIFIED, "")
        } else if header_items(request, ACCEPT_ENCODING).any(accepts_brotli) {
            with_header(CONTENT_ENCODING, "br", text(StatusCode::OK, asset.brotli))
        } else if let Some(plain) = self.unpack(asset).await {
            text(StatusCode::OK, plain)
        } else {
            return text(StatusCode::INTERNAL_SERVER_ERROR, "this file is damaged; reinstall\n");
        };
        let (policy, framing) = match asset.path {
            FRAME => (FRAME_POLICY.into(), "SAMEORIGIN"),
            _ => (policy(request, public_url), "DENY"),
        };
        for (name, value) in [(ETAG, tag), (CONTENT_SECURITY_POLICY, policy)] {
            let value = HeaderValue::try_from(value).expect("both are made of visible ASCII");
            response.headers_mut().insert(name, value);
        }
        let headers = [
            (CONTENT_TYPE, asset.mime),
            (CACHE_CONTROL, "no-cache"),
            (VARY, "accept-encoding"),
            (X_FRAME_OPTIONS, framing),
            (REFERRER_POLICY, "no-referrer"),
            (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
            (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        ];
        headers
            .into_iter()
            .fold(response, |response, (name, value)| with_header(name, value, response))
    }

    fn unpack(&self, asset: &'static Asset) -> Unpacking {
        let unpack = move || {
            let mut plain = Vec::new();
            brotli::BrotliDecompress(&mut { asset.brotli }, &mut plain).ok().map(|()| plain.into())
        };
        let begin = || off_thread(unpack).boxed_local().shared();
        self.plain.borrow_mut().entry(asset.path).or_insert_with(begin).clone()
    }
}

fn accepts_brotli(item: &str) -> bool {
    let (coding, weight) = item.split_once(';').unwrap_or((item, ""));
    let weight = weight.split_once('=').and_then(|(_, it)| it.trim().parse::<f32>().ok());
    coding.trim().eq_ignore_ascii_case("br") && weight.is_none_or(|it| it > 0.0)
}

/// Builds the console's content security policy. It lists the WebSocket origins, because Safari does not
/// count a WebSocket as `'self'`. It includes the public URL, because a proxy may have rewritten `Host`.
fn policy(request: &HeaderMap, public_url: Option<&PublicUrl>) -> String {
    let is_plain =
        |host: &&str| host.chars().all(|it| it.is_ascii_alphanumeric() || ".-_:[]".contains(it));
    let host = request.get(HOST).and_then(|host| host.to_str().ok()).filter(is_plain);
    let own = host.map(|host| format!(" ws://{host} wss://{host}")).unwrap_or_default();
    let public = public_url.map(|url| url.origin.replacen("http", " ws", 1)).unwrap_or_default();
    format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; manifest-src 'self'; \
         worker-src 'self'; frame-src 'self'; font-src 'self'; img-src 'self' data: blob:; \
         connect-src 'self'{own}{public}; frame-ancestors 'none'; base-uri 'none'; \
         form-action 'none'"
    )
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    /// A Brotli stream that stores `hi` uncompressed.
    const PACKED: &[u8] = b"\x8b\x00\x80hi\x03";
    static ALL: &[Asset] = &[Asset { path: "/index.html", mime: "text/html", brotli: PACKED }];

    async fn get(path: &str, headers: &[(HeaderName, &str)]) -> (u16, HeaderMap, Bytes) {
        let assets = Assets::new(ALL);
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.parse().unwrap()));
        let public_url = "https://canopy.test".to_owned().try_into().ok();
        let (asset, headers) = (assets.find(path).unwrap(), headers.collect());
        let (head, body) = assets.serve(asset, &headers, public_url.as_ref()).await.into_parts();
        (head.status.as_u16(), head.headers, body.collect().await.unwrap().to_bytes())
    }

    #[tokio::test]
    async fn brotli_goes_only_to_those_who_take_it() {
        for (offer, body) in
            [("gzip, BR;q=0.5", PACKED), ("br", PACKED), ("br; q=0", b"hi"), ("gzip", b"hi")]
        {
            let (_, headers, sent) = get("/", &[(ACCEPT_ENCODING, offer)]).await;
            assert_eq!((&*sent, headers.contains_key(CONTENT_ENCODING)), (body, body == PACKED));
        }
    }

    #[tokio::test]
    async fn a_file_is_revalidated() {
        let (_, page, _) = get("/", &[]).await;
        assert_eq!(page[CACHE_CONTROL], "no-cache");
        assert_eq!(get("/", &[(IF_NONE_MATCH, page[ETAG].to_str().unwrap())]).await.0, 304);
        assert_eq!(get("/", &[(IF_NONE_MATCH, "W/\"older\"")]).await.0, 200);
    }

    #[tokio::test]
    async fn the_policy_spells_out_the_sockets_and_takes_nothing_else_from_the_host() {
        for (host, sources) in [
            ("localhost:1", "'self' ws://localhost:1 wss://localhost:1 wss://canopy.test;"),
            ("localhost:1;sandbox", "'self' wss://canopy.test;"),
        ] {
            let (_, headers, _) = get("/", &[(HOST, host)]).await;
            let policy = headers[CONTENT_SECURITY_POLICY].to_str().unwrap();
            assert!(policy.contains(&format!("connect-src {sources}")), "{policy}");
        }
    }
}
