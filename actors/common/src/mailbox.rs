//! A mailbox for an actor that is an async function.

use tokio::sync::{Mutex, MutexGuard, mpsc};

/// A queue of messages that outlives the restarts of the actor that reads it.
pub struct Mailbox<T> {
    sender: mpsc::UnboundedSender<T>,
    receiver: Mutex<mpsc::UnboundedReceiver<T>>,
}

/// The reading end of a [`Mailbox`], which one run of its actor holds.
pub type Inbox<'a, T> = MutexGuard<'a, mpsc::UnboundedReceiver<T>>;

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl<T> Mailbox<T> {
    /// Queues a message. If the actor is down, its next run gets the message.
    pub fn send(&self, message: T) {
        // Sending cannot fail, because `self` owns the receiver.
        let _ = self.sender.send(message);
    }

    pub async fn open(&self) -> Inbox<'_, T> {
        self.receiver.lock().await
    }
}
