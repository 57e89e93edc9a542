//! A small JSON file that is read on first use, and whose changes can be waited for.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use canopy_shim::private;
use canopy_wire::Refusal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OnceCell, watch};

use crate::{off_thread, storage_refusal};

pub struct JsonFile<T> {
    file: PathBuf,
    content: OnceCell<watch::Sender<T>>,
    /// Serializes edits. The blocking write holds this lock, because the write continues even if the client
    /// that asked for it disconnects.
    editing: Arc<Mutex<()>>,
}

impl<T> JsonFile<T>
where
    T: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    pub fn at(file: PathBuf) -> Self {
        Self { file, content: OnceCell::new(), editing: Arc::default() }
    }

    pub async fn watch(&self) -> Result<watch::Receiver<T>, Refusal> {
        Ok(self.content().await?.subscribe())
    }

    /// Applies `change` and saves the result. Readers see the change only once it is on disk. If `change`
    /// returns an error, its edits are discarded.
    pub async fn edit<R>(
        &self,
        change: impl FnOnce(&mut T) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        let editing = self.editing.clone().lock_owned().await;
        let content = self.content().await?.clone();
        let file = self.file.clone();
        let mut draft = content.borrow().clone();
        let result = change(&mut draft)?;
        if draft == *content.borrow() {
            return Ok(result);
        }
        let write = move || {
            let _editing = editing;
            private::replace(&file, &serde_json::to_vec_pretty(&draft)?)?;
            content.send_replace(draft);
            private::sync_entry(&file)
        };
        off_thread(write).await.map(|()| result).map_err(storage_refusal)
    }

    /// Returns the content, loading it on first use. An unreadable file is not overwritten, and the next call
    /// tries to read it again.
    async fn content(&self) -> Result<&watch::Sender<T>, Refusal> {
        let read = async || {
            let file = self.file.clone();
            off_thread(move || load(&file)).await.map(watch::Sender::new)
        };
        let unreadable = |error| storage_refusal(format!("{}: {error}", self.file.display()));
        self.content.get_or_try_init(read).await.map_err(unreadable)
    }
}

fn load<T: Default + DeserializeOwned>(file: &Path) -> io::Result<T> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        content => Ok(serde_json::from_slice(&content?)?),
    }
}
