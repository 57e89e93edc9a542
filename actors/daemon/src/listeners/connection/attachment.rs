//! Streams a session's events to an attached client, through a cursor that advances as fast as the
//! client reads.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use canopy_api::Api;
use canopy_api::caller::UsageSubscription;
use canopy_api::status::Status;
use canopy_journal::event_cache::Damaged;
use canopy_session::fold::Decision;
use canopy_sessions::events::cursor::Cursor;
use canopy_sessions::events::history::View;
use canopy_sessions::registry::Attached;
use canopy_sessions::session::SessionHandle;
use canopy_wire::{Attach, ErrorCode, FromDaemon, Refusal};

use super::page::Page;
use super::{Client, End};

/// How long an attach waits for a stopped or parked session to record that it has been seen.
const MARK_SEEN_TIMEOUT: Duration = Duration::from_secs(2);

/// A client's attachment to a session. It counts as one of the session's clients until it is
/// dropped, but it does not keep the session's actors alive.
pub struct Attachment {
    api: Rc<Api>,
    handle: Rc<SessionHandle>,
    _attached: Attached,
    cursor: Cursor,
    /// The state behind `status` frames, if the client asked for them.
    status: Option<Status>,
    /// Whether the client asked for `state` frames.
    wants_state: bool,
    /// The connection to the agent's own web page, if the client asked for that instead of events.
    page: Option<Page>,
}

impl Attachment {
    pub(super) async fn open(client: &Client, attach: Attach) -> Result<Self, End> {
        let (mut attachment, view) =
            Self::find(&client.api, &attach).await.map_err(End::attach_error)?;
        client.attached.set(Some(attachment.handle.key));
        if attach.usage {
            let _ = client.usage.set(UsageSubscription::Session(attachment.handle.clone()));
        }
        if !attach.events {
            let page = Page::join(client, &attachment.handle, attach).await;
            attachment.page = Some(page.map_err(End::attach_error)?);
            return Ok(attachment);
        }
        let accepted = FromDaemon::AttachOk {
            session_id: view.session.conversation().into(),
            host_session_id: attachment.handle.key,
            before: attachment.cursor.seq() + 1,
            compress: client.outbox.agree_on(attach.compress),
        };
        client.outbox.send(&accepted).await?;
        Ok(attachment)
    }

    async fn find(api: &Rc<Api>, attach: &Attach) -> Result<(Self, View), Refusal> {
        let lease = api.sessions.registry.resolve(&attach.session).await?;
        lease.catch_up().await;
        let view = lease.view().await?;
        if !attach.events && !view.session.row().page {
            return Err(ErrorCode::Unsupported
                .because(r#"this session has no page; attach with "events":true"#));
        }
        let after = match (attach.after, attach.turns) {
            (Some(seq), _) if view.session.knows(seq) => seq,
            (Some(seq), _) => {
                let message = format!(
                    "{seq} is past this session's end, or was lost in a power cut; attach without `after`"
                );
                return Err(ErrorCode::UnknownCursor.because(message));
            }
            (None, Some(turns)) => view.session.cursor_for_last(turns, view.session.head()),
            (None, None) => 0,
        };
        if attach.open.is_some() {
            lease.propose(Decision::Wake, None).await?;
        }
        let attachment = Self {
            api: api.clone(),
            handle: lease.handle(),
            _attached: api.sessions.registry.attach(&lease),
            cursor: Cursor::after(after),
            status: attach.status.then(Status::default),
            wants_state: attach.state,
            page: None,
        };

        // A stopped session has actors only while the lease lasts, so wait for them to record that
        // the session has been seen. If they cannot do so in time, the session stays unread.
        if view.session.is_unread() && view.session.phase().is_at_rest() {
            let seen = lease.until(|session| (!session.is_unread()).then_some(()));
            let _ = tokio::time::timeout(MARK_SEEN_TIMEOUT, seen).await;
        }
        Ok((attachment, view))
    }

    pub(super) async fn stream(mut self, client: &Client) -> End {
        let handle = self.handle.clone();
        let Err(end) = match self.page.take() {
            None => self.try_stream(client).await,
            Some(page) => tokio::select! {
                end = page.relay(client, &handle) => Err(end),
                failed = self.stream_status(client) => failed,
            },
        };
        end
    }

    async fn stream_status(&mut self, client: &Client) -> Result<Infallible, End> {
        let mut feed = self.handle.follow();
        loop {
            self.send_status(client, self.handle.view().await.map_err(End::attach_error)?).await?;
            feed.changed().await.map_err(|_| End::Gone)?;
        }
    }

    async fn try_stream(&mut self, client: &Client) -> Result<Infallible, End> {
        let mut feed = self.handle.follow();
        let view = self.send_up_to_now(client).await?;
        let mut version = view.session.snapshot_version();
        let mut state = view.session.snapshot();
        let caught_up =
            FromDaemon::CaughtUp { seq: view.session.head(), state: state.clone().into() };
        client.outbox.send(&caught_up).await?;
        self.send_status(client, view).await?;
        while feed.changed().await.is_ok() {
            let view = self.send_up_to_now(client).await?;
            let session = &view.session;
            if self.wants_state && session.snapshot_version() != version {
                version = session.snapshot_version();
                let latest = session.snapshot();
                if latest != state {
                    state = latest;
                    client
                        .outbox
                        .send(&FromDaemon::State {
                            seq: session.head(),
                            state: state.clone().into(),
                        })
                        .await?;
                }
            }
            self.send_status(client, view).await?;
            // Only a damaged session ends the stream. Other failures are temporary, and the events
            // resume after them.
            if let Some(failure) =
                feed.borrow().failure.clone().filter(|it| it.code == ErrorCode::SessionDamaged)
            {
                return Err(End::attach_error(failure));
            }
        }
        Err(End::Gone)
    }

    async fn send_status(&mut self, client: &Client, view: View) -> Result<(), End> {
        if let Some(status) = &mut self.status
            && let Some(line) = status.line_if_changed(&view.session).await
        {
            client.outbox.send(&FromDaemon::Status(line)).await?;
        }
        Ok(())
    }

    /// Sends all unsent events. Returns the view of the session that ends exactly at the last event sent.
    async fn send_up_to_now(&mut self, client: &Client) -> Result<View, End> {
        let mut view = self.handle.view().await.map_err(End::attach_error)?;
        let mut rebuilt = false;
        loop {
            match self.cursor.next_frame(&view).await {
                Ok(Some(frame)) => client.outbox.send_line(frame).await?,
                Ok(None) => return Ok(view),
                Err(Damaged) if rebuilt => {
                    return Err(End::attach_error(canopy_common::storage_refusal(Damaged)));
                }
                // The event cache is damaged. Rebuild it from the journal, but only once.
                Err(Damaged) => {
                    rebuilt = true;
                    let lease = self
                        .api
                        .sessions
                        .registry
                        .lease(self.handle.key)
                        .await
                        .map_err(End::attach_error)?;
                    view = lease.rebuilt(&view.history).await.map_err(End::attach_error)?;
                }
            }
        }
    }
}
