//! Checks the `Host` and `Origin` of each HTTP request. Any web page can make a browser call
//! loopback, and can point a DNS name of its own there, so the peer's address alone proves nothing.

use std::net::IpAddr;

use canopy_config::settings::Http;
use hyper::Request;
use hyper::header::{FORWARDED, HOST, HeaderName, ORIGIN};
use hyper::http::uri::Authority;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    ForeignHost,
    ForeignOrigin,
    NoToken,
    TooManyFailures,
    TokensUnreadable,
}

/// Where a request comes from, as far as its address and headers show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    ThisMachine,
    Elsewhere,
}

/// The two addresses of a connection.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub peer: IpAddr,
    pub own: IpAddr,
}

pub fn check<B>(
    addresses: Addresses,
    settings: &Http,
    request: &Request<B>,
) -> Result<Source, Denial> {
    let host = only_value(request, HOST).ok_or(Denial::ForeignHost)?;
    // A request target such as `http://name/path` overrides `Host`, so the two must agree.
    let is_overridden = request.uri().authority().is_some_and(|target| target != host);
    let name = name_in(host).filter(|_| !is_overridden).ok_or(Denial::ForeignHost)?;
    let address = name.parse().ok().map(|address: IpAddr| address.to_canonical());
    let names_loopback = name == "localhost" || address.is_some_and(is_loopback);
    let is_own = names_loopback
        || address == Some(addresses.own.to_canonical())
        || (!is_loopback(settings.listen.ip()) && names_this_machine(&name));
    let public = settings.public_url.as_ref();
    if !is_own && public.is_none_or(|url| url.host != name) {
        return Err(Denial::ForeignHost);
    }
    let is_allowed = |origin: &str| {
        (is_own && origin.eq_ignore_ascii_case(&format!("http://{host}")))
            || public.is_some_and(|url| origin.eq_ignore_ascii_case(&url.origin))
    };
    let has = |header: &str| request.headers().contains_key(header);
    if has(ORIGIN.as_str()) && !only_value(request, ORIGIN).is_some_and(is_allowed) {
        return Err(Denial::ForeignOrigin);
    }
    // A proxy on this machine connects from loopback and may put its loopback target in `Host`, so
    // only its forwarding headers show that the request comes from elsewhere.
    let is_proxied = has(FORWARDED.as_str()) || has("x-forwarded-for");
    let is_local = names_loopback && is_loopback(addresses.peer) && !is_proxied;
    Ok(if is_local { Source::ThisMachine } else { Source::Elsewhere })
}

/// Returns the value of the header `name`, or `None` unless the header appears exactly once.
fn only_value<B>(request: &Request<B>, name: HeaderName) -> Option<&str> {
    let mut values = request.headers().get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

/// Returns the lower-case name in a `Host` header. The port is left out, since a tunnel changes it.
fn name_in(host: &str) -> Option<String> {
    let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'))?;
    Some(authority.host().trim_matches(['[', ']']).to_ascii_lowercase())
}

/// Whether `name` is this machine's host name, the first label of that name, or its mDNS name.
fn names_this_machine(name: &str) -> bool {
    let present = canopy_mac::host::present_name();
    let labels = [present.split('.').next().unwrap_or_default(), &canopy_mac::host::lasting_name()];
    let label = name.strip_suffix(".local").unwrap_or(name);
    !label.is_empty() && (name == present || labels.contains(&label))
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge_with(
        settings: &Http,
        peer: &str,
        target: &str,
        headers: &[(&str, &str)],
    ) -> Result<Source, Denial> {
        let request = Request::get(target);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let addresses = Addresses { peer: peer.parse().unwrap(), own: settings.listen.ip() };
        check(addresses, settings, &request.body(()).unwrap())
    }

    fn judge(peer: &str, target: &str, headers: &[(&str, &str)]) -> Result<Source, Denial> {
        judge_with(&Http::default(), peer, target, headers)
    }

    const LOCAL: Result<Source, Denial> = Ok(Source::ThisMachine);
    const REMOTE: Result<Source, Denial> = Ok(Source::Elsewhere);

    #[test]
    fn only_a_loopback_peer_that_relays_for_nobody_is_this_machine() {
        let own = ("host", "localhost");
        let from = |peer| judge(peer, "/", &[own]);
        assert_eq!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].map(from), [LOCAL; 3]);
        assert_eq!(["192.0.2.1", "::ffff:192.0.2.1"].map(from), [REMOTE; 2]);
        assert_eq!(judge("::1", "/", &[own, ("x-forwarded-for", "192.0.2.1")]), REMOTE);
    }

    #[test]
    fn a_port_on_a_network_goes_by_its_address_and_its_public_url() {
        let public_url = "https://Canopy.test:443/x".to_owned().try_into().ok();
        let settings =
            Http { listen: "192.0.2.7:7420".parse().unwrap(), public_url, ..Http::default() };
        let ask = |headers: &[_]| judge_with(&settings, "::1", "/", headers);
        assert_eq!(
            ["192.0.2.7:7420", "canopy.test"].map(|host| ask(&[("host", host)])),
            [REMOTE; 2]
        );
        assert_eq!(ask(&[("host", "192.0.2.8:7420")]), Err(Denial::ForeignHost));
        let from = |origin| ask(&[("host", "canopy.test"), ("origin", origin)]);
        assert_eq!(from("https://canopy.test"), REMOTE);
        assert_eq!(from("http://canopy.test"), Err(Denial::ForeignOrigin));
    }

    #[test]
    fn the_host_must_name_loopback() {
        let to = |host| judge("::1", "/", &[("host", host)]);
        assert_eq!(["LocalHost:9", "127.0.0.1:7420", "[::1]:7420"].map(to), [LOCAL; 3]);
        for host in ["a.test", "localhost.a.test", "127.0.0.1.a.test", "a@localhost", "0.0.0.0", ""]
        {
            assert_eq!(to(host), Err(Denial::ForeignHost), "{host}");
        }
        let own = ("host", "localhost");
        assert_eq!(judge("::1", "/", &[]), Err(Denial::ForeignHost));
        assert_eq!(judge("::1", "/", &[own, ("host", "a.test")]), Err(Denial::ForeignHost));
        assert_eq!(judge("::1", "http://a.test/", &[own]), Err(Denial::ForeignHost));
    }

    #[test]
    fn an_origin_must_be_this_very_server() {
        let from = |origin| judge("::1", "/", &[("host", "localhost:7420"), ("origin", origin)]);
        assert_eq!(from("http://localhost:7420"), LOCAL);
        for origin in ["http://localhost:3000", "https://a.test", "null", ""] {
            assert_eq!(from(origin), Err(Denial::ForeignOrigin), "{origin}");
        }
    }
}
