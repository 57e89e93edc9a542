//! A folder of unfinished work, with one file per item, so that the next daemon can resume the work.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::{fs, io};

use canopy_common::off_thread;
use canopy_shim::private;
use canopy_wire::json;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;
use uuid::Uuid;

pub struct Spool<T> {
    folder: PathBuf,
    of: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Spool<T> {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, of: PhantomData }
    }

    /// Saves an item, and returns once the file would survive a power cut.
    pub async fn save(&self, id: Uuid, item: &T) -> io::Result<()> {
        let (folder, file, content) = (self.folder.clone(), self.file(id), json::to_vec(item));
        off_thread(move || {
            if !folder.exists() {
                private::create_folder(&folder)?;
                private::sync_entry(&folder)?;
            }
            private::replace(&file, &content)?;
            private::sync_entry(&file)
        })
        .await
    }

    /// Deletes an item's file, ignoring errors. An item that stays on disk is processed again, so
    /// repeating it must be harmless.
    pub async fn discard(&self, id: Uuid) {
        let file = self.file(id);
        let _ = off_thread(move || fs::remove_file(file)).await;
    }

    pub async fn all(&self) -> Vec<T> {
        let read = |file: PathBuf| {
            let item = fs::read(&file).and_then(|content| Ok(serde_json::from_slice(&content)?));
            item.inspect_err(|error| warn!(file = %file.display(), %error, "unreadable")).ok()
        };
        let folder = self.folder.clone();
        off_thread(move || {
            let files = folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
            let whole = files.filter(|file| file.extension().is_some_and(|it| it == "json"));
            whole.filter_map(read).collect()
        })
        .await
    }

    fn file(&self, id: Uuid) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }
}
