//! A daemon on another machine, reached through its `/ws` or its mirror.

use std::error::Error as StdError;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use canopy_wire::{Address, ErrorCode, Refusal, Scheme, is_private};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_tungstenite::tungstenite;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::StatusCode;
use tokio_tungstenite::tungstenite::http::header::AUTHORIZATION;

use crate::{Error, Mirror, Pipe, Token, WebSocket};

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// How long to keep dialling a daemon that has answered before.
const OUTAGE: Duration = Duration::from_mins(1);
const PING_EVERY: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Remote {
    url: String,
    address: Address,
    token: Token,
    tls: OnceCell<Arc<ClientConfig>>,
    /// Whether the daemon has ever answered. Until it has, a failure more likely means a wrong
    /// address than an outage.
    answered: AtomicBool,
}

/// A new connection to a daemon.
pub struct Dialled {
    pub pipe: Pipe,
    /// Moves lines between `pipe` and the socket, so the caller must run it. It ends when the socket closes,
    /// or when `pipe` has been dropped and its last line has been sent.
    pub pump: BoxFuture<'static, ()>,
}

/// Why a connection could not be made. Each variant has the message for the user.
#[derive(Debug)]
pub enum DialError {
    /// A later attempt may succeed.
    Offline(String),
    /// The daemon refused the token, or has had too many wrong ones.
    BadToken(String),
    /// Another attempt would fail too, because the address is wrong, forbidden or unsafe.
    Rejected(String),
}

impl From<DialError> for Refusal {
    fn from(error: DialError) -> Self {
        match error {
            DialError::Offline(cause) => ErrorCode::MachineOffline.because(cause),
            DialError::BadToken(why) | DialError::Rejected(why) => {
                ErrorCode::Unauthorized.because(why)
            }
        }
    }
}

impl<E: StdError> From<E> for DialError {
    fn from(error: E) -> Self {
        Self::Offline(error.to_string())
    }
}

impl Remote {
    pub fn new(url: &str, token: Token) -> Result<Self, &'static str> {
        Ok(Self::at(url.parse()?, token))
    }

    pub fn at(address: Address, token: Token) -> Self {
        let path = if address.scheme == Scheme::Mirror { "" } else { "/ws" };
        Self {
            url: format!("{address}{path}"),
            address,
            token,
            tls: OnceCell::new(),
            answered: false.into(),
        }
    }

    /// Trusts the certificates in `pem`, and not the system's.
    pub fn trusting(self, pem: &[u8]) -> Result<Self, &'static str> {
        let certificates = Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
        if certificates.is_empty() {
            return Err("holds no certificate in PEM");
        }
        Ok(Self { tls: OnceCell::new_with(Some(tls_config(certificates))), ..self })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    pub async fn dial_once(&self) -> Result<Dialled, DialError> {
        let attempt = timeout(CONNECT_TIME, self.connect()).await;
        attempt.unwrap_or(Err(DialError::Offline("it does not answer".into())))
    }

    /// Dials for a command, which has no supervision tree, so the pump runs as a task of its own.
    pub(crate) async fn dial(&self) -> Result<Pipe, Error> {
        let began = Instant::now();
        loop {
            let cause = match self.dial_once().await {
                Ok(Dialled { pipe, pump }) => {
                    tokio::spawn(pump);
                    return Ok(pipe);
                }
                Err(DialError::Offline(cause)) => cause,
                Err(error) => return Err(Error::Refused(error.into())),
            };
            if !self.answered.load(Relaxed) || began.elapsed() >= OUTAGE {
                return Err(Error::Offline { url: self.url.clone(), cause });
            }
            sleep((began.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(3)))
                .await;
        }
    }

    async fn connect(&self) -> Result<Dialled, DialError> {
        // Resolve the name once and dial the checked addresses, so that a later DNS answer cannot
        // bypass the check.
        let Address { scheme, host, port, .. } = &self.address;
        let secure = *scheme == Scheme::Wss;
        let found = lookup_host((host.as_str(), *port)).await?;
        let safe: Vec<SocketAddr> = found.filter(|it| secure || is_private(it.ip())).collect();
        if safe.is_empty() {
            return Err(self.unencrypted_error());
        }
        let stream = TcpStream::connect(&*safe).await?;
        stream.set_nodelay(true)?;
        if secure {
            let name = ServerName::try_from(host.clone())?;
            return self.upgrade(self.tls().await.connect(name, stream).await?).await;
        }
        // Mobile carriers use the same address range as tailnets, so check the local address too.
        // When the tailnet is down, the connection leaves from an address outside that range.
        if !is_private(stream.local_addr()?.ip()) {
            return Err(DialError::Offline(
                "the route to it is outside the tailnet; check that Tailscale is connected".into(),
            ));
        }
        if *scheme == Scheme::Ws {
            return self.upgrade(stream).await;
        }
        self.answered.store(true, Relaxed);
        let (pipe, far) = Pipe::pair();
        Ok(Dialled { pipe, pump: Box::pin(Mirror::new(stream)?.call(far, self.token.clone())) })
    }

    async fn upgrade<S>(&self, stream: S) -> Result<Dialled, DialError>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let mut request = self.url.as_str().into_client_request()?;
        let bearer = format!("Bearer {}", self.token.reveal());
        request.headers_mut().insert(AUTHORIZATION, bearer.parse()?);
        let socket = match WebSocket::open(request, stream).await {
            Err(tungstenite::Error::Http(reply))
                if is_permanent(reply.status(), self.answered.load(Relaxed)) =>
            {
                let body = String::from_utf8_lossy(reply.body().as_deref().unwrap_or_default());
                let said: String = body.lines().take(1).flat_map(str::chars).take(200).collect();
                let message = format!("{} answered {}: {said}", self.url, reply.status());
                return Err(match reply.status() {
                    StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS => {
                        DialError::BadToken(message)
                    }
                    _ => DialError::Rejected(message),
                });
            }
            socket => socket?,
        };
        self.answered.store(true, Relaxed);
        let (pipe, far) = Pipe::pair();
        Ok(Dialled { pipe, pump: Box::pin(socket.carry(far, PING_EVERY, std::future::pending())) })
    }

    /// Builds a TLS connector that trusts the system's roots, or those that `SSL_CERT_FILE` names.
    async fn tls(&self) -> TlsConnector {
        let load = async || {
            let roots = spawn_blocking(|| rustls_native_certs::load_native_certs().certs).await;
            tls_config(roots.unwrap_or_default())
        };
        self.tls.get_or_init(load).await.clone().into()
    }

    fn unencrypted_error(&self) -> DialError {
        DialError::Rejected(format!(
            "{} is neither loopback nor on a tailnet, so the token would travel in the clear; use wss://, or an SSH tunnel",
            self.address.host
        ))
    }
}

/// Whether retrying after this status is pointless. A proxy or a tunnel may answer 404 while its
/// daemon is down, so 404 means a wrong URL only if the daemon has never answered.
fn is_permanent(status: StatusCode, has_answered: bool) -> bool {
    matches!(status.as_u16(), 401 | 403) || (status.is_client_error() && !has_answered)
}

fn tls_config(certificates: Vec<CertificateDer<'static>>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    // Use ring: rustls's other provider has post-quantum key exchange, but takes minutes to
    // compile.
    #[expect(deprecated)]
    let builder = ClientConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("ring has both");
    builder.with_root_certificates(roots).with_no_client_auth().into()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_proxy_that_has_lost_its_daemon_is_an_outage() {
        let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}", proxy.local_addr().unwrap());
        let remote = Remote::new(&url, Token::mint().unwrap()).unwrap();
        for (has_answered, status, code) in [
            (false, 404, ErrorCode::Unauthorized),
            (true, 404, ErrorCode::MachineOffline),
            (true, 401, ErrorCode::Unauthorized),
        ] {
            remote.answered.store(has_answered, Relaxed);
            let refuse = async {
                let mut request = BufReader::new(proxy.accept().await.unwrap().0).lines();
                while !request.next_line().await.unwrap().unwrap().is_empty() {}
                let answer = format!("HTTP/1.1 {status} No\r\n\r\n");
                request.get_mut().write_all(answer.as_bytes()).await.unwrap();
            };
            let error = tokio::join!(remote.dial_once(), refuse).0.err().unwrap();
            assert_eq!(matches!(error, DialError::BadToken(_)), status == 401);
            assert_eq!(Refusal::from(error).code, code);
        }
    }
}
