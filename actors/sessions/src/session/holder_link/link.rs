//! The daemon's end of the socket to a holder.

use std::fs::File;
use std::io;
use std::path::Path;

use bytes::BytesMut;
use canopy_common::executable::spawn_holder;
use canopy_journal::holder::{Assignment, FromHolder, Greeting, Message, SUBCOMMAND, ToHolder};
use canopy_shim::crash;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

pub struct Link {
    stream: UnixStream,
    inbox: BytesMut,
}

impl Link {
    /// Connects to a holder. Returns once the holder has finished with the daemon that it served before.
    pub async fn connect(socket: &Path) -> io::Result<(Self, Greeting)> {
        let stream = UnixStream::connect(socket).await?;
        if stream.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut link = Self { stream, inbox: BytesMut::new() };
        crash::point("adopt.connected");
        let greeting = link.greeting().await?;
        Ok((link, greeting))
    }

    /// Starts a holder. The holder shares the lock on `journal`, so the lock is never free during the
    /// handover. If this returns an error, the holder has exited.
    pub async fn spawn(program: &Path, assignment: Assignment, journal: &File) -> io::Result<Self> {
        let (holder, stream) = spawn_holder(program, SUBCOMMAND, journal)?;
        let mut link = Self { stream, inbox: BytesMut::new() };
        crash::point("launch.forked");
        link.send(&ToHolder::Assign(assignment.into())).await;
        crash::point("launch.instructed");
        if link.greeting().await.is_ok() {
            return Ok(link);
        }
        let output = holder.wait_with_output().await?;
        Err(io::Error::other(format!(
            "{} ({})",
            String::from_utf8_lossy(&output.stderr).trim(),
            output.status
        )))
    }

    async fn greeting(&mut self) -> io::Result<Greeting> {
        match self.receive().await {
            Some(FromHolder::Greeting(greeting)) => {
                self.inbox = BytesMut::from(&self.inbox[..]);
                Ok(greeting)
            }
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Sends `message`, ignoring errors. [`Self::receive`] reports a broken link.
    pub async fn send(&mut self, message: &ToHolder) {
        let _ = self.stream.write_all(&message.to_frame()).await;
    }

    /// Returns the next message, or `None` once the link is broken. This method is cancel safe.
    pub async fn receive(&mut self) -> Option<FromHolder> {
        loop {
            if let Some(message) = FromHolder::decode(&mut self.inbox).ok()? {
                return Some(message);
            }
            self.inbox.reserve(512);
            self.stream.read_buf(&mut self.inbox).await.ok().filter(|got| *got > 0)?;
        }
    }
}
