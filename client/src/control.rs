//! Makes requests to the daemon, and retries them across its restarts.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use canopy_wire::revision::{REVISION, Recipient};
use canopy_wire::verbs::{Verb, is_repeatable};
use canopy_wire::{Call, ErrorCode, FromClient, FromDaemon, Response, Welcome, json};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::link::{Disconnect, Link, LinkError, frame_in};
use crate::{Endpoint, Error};

/// How many times one request is tried, while daemons or their actors keep restarting.
const ATTEMPTS: u32 = 50;
const GREETING_TIME: Duration = Duration::from_secs(30);

type ShowProgress = dyn Fn(Option<&str>) + Send + Sync;

/// A control connection, made on first use and again whenever it breaks.
pub struct Control {
    endpoint: Endpoint,
    link: Option<Link>,
    welcome: Option<Welcome>,
    /// Whether to wait for the next daemon after `daemon stop`, instead of starting one.
    patient: bool,
    requests: u64,
    on_progress: Arc<ShowProgress>,
}

impl Control {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            link: None,
            welcome: None,
            patient: false,
            requests: 0,
            on_progress: Arc::new(|_| ()),
        }
    }

    /// Calls `show` with each progress message of a long request, and with `None` when it is over.
    pub fn reporting(self, show: impl Fn(Option<&str>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Arc::new(show), ..self }
    }

    /// After `daemon stop`, makes requests wait for the next daemon and not start one. This suits
    /// callers that only wait for something.
    pub fn patient(self) -> Self {
        Self { patient: true, ..self }
    }

    /// Returns a new connection whose requests all run on `machine`, or on this machine for `None`.
    pub fn on(&self, machine: Option<&str>) -> Self {
        let fresh = Self::new(self.endpoint.clone().on(machine));
        Self { patient: self.patient, on_progress: self.on_progress.clone(), ..fresh }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The daemon's answer to the last `hello`.
    pub fn welcome(&self) -> Option<&Welcome> {
        self.welcome.as_ref()
    }

    /// Sends a request and waits for its result.
    ///
    /// If the answer is lost, the request is sent again provided that it [is
    /// repeatable](is_repeatable), so set its id (`replyId`, `newKey`, `answerId`). Any other
    /// request then fails with [`Error::Unanswered`].
    ///
    /// Dropping the future drops the connection, and the next call makes a new one.
    pub async fn call<V: Verb>(&mut self, params: &V) -> Result<V::Result, Error> {
        let result = self.call_raw(V::NAME, json::to_value(params)).await?;
        json::parse_own(result.get().as_bytes()).map_err(|error| Error::Garbled(error.to_string()))
    }

    async fn call_raw(
        &mut self,
        verb: &'static str,
        mut params: Value,
    ) -> Result<Box<RawValue>, Error> {
        self.requests += 1;
        if let Some(machine) = self.endpoint.machine() {
            params["machine"] = machine.into();
        }
        let may_repeat = is_repeatable(verb, &params);
        if !may_repeat {
            // This request gets only one try, so use a new connection: an idle one may have died.
            self.link = None;
        }
        if self.recipient().check(verb, &params).is_err() {
            // The daemon that answered last is too old, but it may have been upgraded since.
            self.link = None;
        }
        let call =
            FromClient::Request(Call { id: self.requests.to_string(), verb: verb.into(), params });
        // `grace` is how long to wait for a daemon to appear before starting one. `None` waits forever.
        let mut grace = Some(Duration::ZERO);
        for attempt in 0..ATTEMPTS {
            let (cause, is_final) = match self.connected(grace).await {
                Ok(link) => {
                    // A daemon has answered `hello`, so the wait that the previous daemon asked for
                    // is over.
                    grace = Some(Duration::ZERO);
                    match self.exchange(link, &call).await {
                        Ok(result) => return Ok(result),
                        Err(cause) => (cause, !may_repeat),
                    }
                }
                Err(cause) => (cause, false),
            };
            match cause {
                LinkError::Disconnected(_) if is_final => return Err(Error::Unanswered { verb }),
                LinkError::Disconnected(Disconnect::Stopping) if !self.patient => {
                    grace = Disconnect::Vanished.grace()
                }
                LinkError::Disconnected(disconnect) => grace = disconnect.grace_after(grace),
                LinkError::Failed(error)
                    if error.code() == Some(ErrorCode::Unavailable) && attempt < 3 && !is_final => {
                }
                LinkError::Failed(error) => return Err(error),
            }
            tokio::time::sleep(Duration::from_millis(5) * attempt).await;
        }
        Err(self.endpoint.unreachable(io::Error::other("it keeps closing the connection")))
    }

    /// Returns once the daemon that answered last has closed this connection.
    pub async fn await_disconnect(&mut self) {
        if let Some(mut link) = self.link.take() {
            while link.receive().await.is_ok() {}
        }
    }

    async fn exchange(
        &mut self,
        mut link: Link,
        call: &FromClient,
    ) -> Result<Box<RawValue>, LinkError> {
        if let FromClient::Request(Call { verb, params, .. }) = call {
            let checked = self.recipient().check(verb, params);
            checked.map_err(|refusal| LinkError::Failed(refusal.into()))?;
        }
        link.send(call).await?;
        let outcome = loop {
            let line = link.receive_line().await?;
            if let Some(result) = Response::result_in(&line) {
                break Ok(result);
            }
            match frame_in(&line)? {
                FromDaemon::Progress { message, .. } => (self.on_progress)(Some(&message)),
                FromDaemon::Response(response) => break response.outcome().map(|_| Box::default()),
                _ => {}
            }
        };
        (self.on_progress)(None);
        self.link = Some(link);
        outcome.map_err(|refusal| LinkError::Failed(self.recipient().explain(refusal).into()))
    }

    /// The daemon that answered last. If it forwards a request, it checks the other machine's revision itself.
    fn recipient(&self) -> Recipient<'static> {
        let revision = self.welcome.as_ref().map_or(REVISION, |welcome| welcome.revision);
        Recipient { revision, machine: None }
    }

    async fn connected(&mut self, grace: Option<Duration>) -> Result<Link, LinkError> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        let mut link = self.endpoint.dial(grace).await.map_err(LinkError::Failed)?;
        link.hello().await?;
        let silent = || io::Error::new(io::ErrorKind::TimedOut, "it listens and does not answer");
        let greeting = tokio::time::timeout(GREETING_TIME, link.receive()).await;
        match greeting.map_err(|_| LinkError::Failed(self.endpoint.unreachable(silent())))?? {
            FromDaemon::HelloOk(welcome) => self.welcome = Some(welcome),
            _ => {
                return Err(LinkError::Failed(Error::Garbled(
                    "it accepted the connection and then did not answer".into(),
                )));
            }
        }
        Ok(link)
    }
}

#[cfg(test)]
mod tests {
    use canopy_config::home::Home;
    use canopy_wire::verbs::{Cancel, RestartSession};
    use serde_json::json;
    use tokio::sync::mpsc;

    use super::*;
    use crate::Pipe;

    /// Calls a fake daemon that dies once it has read the first request. Also returns how many requests it read.
    async fn lose_an_answer<V: Verb>(params: &V) -> (Result<V::Result, Error>, usize) {
        let (dialer, mut dialed) = mpsc::channel(1);
        let mut control = Control::new(Endpoint::new(Home::at("/".as_ref())).in_process(dialer));
        let daemon = async {
            let hello =
                json!({"type": "hello_ok", "protocolVersion": 1, "machineId": "", "build": ""});
            let answer =
                json!({"type": "response", "id": "1", "result": {"ok": true, "withdrawn": []}});
            let mut requests = 0;
            while let Some(Pipe { mut inbox, outbox }) = dialed.recv().await {
                inbox.recv().await;
                outbox.send(Ok(json::to_vec(&hello))).await.unwrap();
                requests += usize::from(inbox.recv().await.is_some());
                if requests > 1 {
                    outbox.send(Ok(json::to_vec(&answer))).await.unwrap();
                }
            }
            requests
        };
        tokio::join!(async move { control.call(params).await }, daemon)
    }

    #[tokio::test]
    async fn only_what_does_no_harm_twice_is_sent_again() {
        let named = Cancel { reply_id: Some("r".into()), ..Cancel::default() };
        assert!(matches!(lose_an_answer(&named).await, (Ok(_), 2)));
        let (plain, restart) = (Cancel::default(), RestartSession::default());
        assert!(matches!(lose_an_answer(&plain).await, (Err(Error::Unanswered { .. }), 1)));
        assert!(matches!(lose_an_answer(&restart).await, (Err(Error::Unanswered { .. }), 1)));
    }

    #[tokio::test]
    async fn a_daemon_that_reports_no_revision_is_not_sent_a_param_that_it_would_ignore() {
        let (outcome, requests) =
            lose_an_answer(&Cancel { keep_queue: true, ..Cancel::default() }).await;
        assert!(outcome.unwrap_err().to_string().contains("`canopy daemon upgrade --now`"));
        assert_eq!(requests, 0);
    }
}
