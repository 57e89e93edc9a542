//! Detects a live peer from the bytes that move. On a slow link one message can take longer than
//! any ping timeout, and the pong is stuck behind it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub struct Liveness<S> {
    stream: S,
    /// Set when the peer sends something, or makes room for a write that had to wait.
    pub is_alive: Arc<AtomicBool>,
    was_full: bool,
}

impl<S> Liveness<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, is_alive: Arc::default(), was_full: false }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Liveness<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.is_alive.fetch_or(read.is_ready(), Relaxed);
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Liveness<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.is_alive.fetch_or(self.was_full && written.is_ready(), Relaxed);
        self.was_full = written.is_pending();
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
