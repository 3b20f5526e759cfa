//! The pods that have a network on this machine. Each is also a file, so that a helper which starts again knows them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coracle_object::names;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use super::{MAX_MESSAGE_BYTES, Notice};
use crate::helper::mirror::next_change;
use crate::{layout, system};

const AT_ONCE: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub(crate) id: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    /// A file that stands for the pod's network namespace.
    pub(crate) netns: PathBuf,
    pub(crate) address: Ipv4Addr,
    /// The machine's end of the pod's link.
    pub(crate) link: String,
}

/// An id becomes a file's name, and a link's name goes into rules.
fn check_word(word: &str) -> Result<()> {
    ensure!(names::is_word(word, u8::is_ascii_alphanumeric, b"_.-"), "{word:?} is not a plain name");
    Ok(())
}

pub(super) fn file_of(id: &str) -> Result<PathBuf> {
    check_word(id).map(|()| Path::new(layout::SANDBOXES).join(format!("{id}.json")))
}

pub(crate) struct Sandboxes {
    listener: UnixListener,
    by_address: watch::Sender<BTreeMap<Ipv4Addr, Sandbox>>,
}

impl Sandboxes {
    pub(crate) fn open() -> Result<Self> {
        system::make_folder(layout::SANDBOXES)?;
        system::remove(layout::HELPER_SOCKET)?;
        // Listening comes first, so that a file which goes after it has been read is heard of.
        let listener = UnixListener::bind(layout::HELPER_SOCKET).context("cannot listen for the CNI plugin")?;
        let files = std::fs::read_dir(layout::SANDBOXES)?.flatten().map(|entry| entry.path());
        let files = files.filter(|file| file.extension().is_some_and(|it| it == "json"));
        let found = files.flat_map(|file| system::read_json::<Sandbox>(&file));
        Ok(Self { listener, by_address: watch::Sender::new(found.map(|it| (it.address, it)).collect()) })
    }

    /// It must not be held across an `await`.
    pub(crate) fn now(&self) -> watch::Ref<'_, BTreeMap<Ipv4Addr, Sandbox>> {
        self.by_address.borrow()
    }

    pub(crate) fn next_change(&self) -> impl Future<Output = ()> + use<> {
        next_change(&self.by_address.subscribe())
    }

    /// Answers the plugin. A new pod is already among the sandboxes when `admit` is asked about it.
    pub(crate) async fn serve(&self, admit: impl AsyncFn(&Sandbox) -> Result<()>) -> Result<()> {
        let callers = stream::repeat(()).then(|()| crate::helper::patiently(|| self.listener.accept()));
        // A plugin that gets no reply fails its pod, and the kubelet reports that.
        callers.for_each_concurrent(AT_ONCE, async |(caller, _)| drop(self.answer(caller, &admit).await)).await;
        Ok(())
    }

    async fn answer(&self, mut caller: UnixStream, admit: impl AsyncFn(&Sandbox) -> Result<()>) -> Result<()> {
        let mut notice = Vec::new();
        (&mut caller).take(MAX_MESSAGE_BYTES).read_to_end(&mut notice).await?;
        let result = match serde_json::from_slice(&notice)? {
            Notice::Made(sandbox) => {
                async {
                    self.add(&sandbox)?;
                    admit(&sandbox).await
                }
                .await
            }
            Notice::Removed { id } => {
                self.by_address.send_modify(|sandboxes| sandboxes.retain(|_, sandbox| sandbox.id != id));
                Ok(())
            }
        };
        Ok(caller.write_all(&serde_json::to_vec(&result.map_err(|error| format!("{error:#}")))?).await?)
    }

    fn add(&self, sandbox: &Sandbox) -> Result<()> {
        check_word(&sandbox.link)?;
        system::write(file_of(&sandbox.id)?, serde_json::to_vec(sandbox)?)?;
        self.by_address.send_modify(|sandboxes| drop(sandboxes.insert(sandbox.address, sandbox.clone())));
        Ok(())
    }
}
