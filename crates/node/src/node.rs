use std::fs::File;
use std::path::Path;

use anyhow::{Result, anyhow};
use tokio::sync::{oneshot, watch};

use crate::helper::Helper;
use crate::machine::{Link, Membership};
use crate::programs::{self, Program, config};

/// A running node. Stopping or dropping it ends its programs, and leaves its containers running.
pub struct Node {
    pub(crate) name: String,
    stop: watch::Sender<bool>,
    is_ready: watch::Receiver<bool>,
    ended: Option<oneshot::Receiver<Result<()>>>,
}

impl Node {
    pub(crate) fn start(membership: Membership, link: Link, plugins: &Path, lock: File) -> Result<Self> {
        config::write(&membership, link, plugins)?;
        let ((stop, stopped), (ready, is_ready)) = (watch::channel(false), watch::channel(false));
        let (name, (end, ended)) = (membership.name.clone(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // Programs die with the thread that started them, so it must be one that lives as long as the node.
        std::thread::Builder::new().name("node".into()).spawn(move || {
            let result = runtime.block_on(run(&membership, link, ready, stopped));
            drop((runtime, lock));
            end.send(result)
        })?;
        Ok(Self { name, stop, is_ready, ended: Some(ended) })
    }

    /// Calls `announce` with the Node's name once it is Ready. It returns only if the node cannot go on.
    pub async fn follow(&mut self, announce: impl FnOnce(&str)) -> anyhow::Error {
        if self.is_ready.wait_for(|is_ready| *is_ready).await.is_ok() {
            announce(&self.name);
        }
        self.end().await.err().unwrap_or_else(|| anyhow!("the node has stopped"))
    }

    pub async fn stop(mut self) {
        self.stop.send_replace(true);
        let _ = self.end().await;
    }

    async fn end(&mut self) -> Result<()> {
        let Some(ended) = &mut self.ended else { return Ok(()) };
        let result = ended.await;
        self.ended = None;
        result?
    }
}

async fn run(
    membership: &Membership,
    link: Link,
    ready: watch::Sender<bool>,
    stopped: watch::Receiver<bool>,
) -> Result<()> {
    let helper = Helper::new(membership, link)?;
    // The helper outlasts the programs, since they call it to the end.
    let programs = async {
        tokio::join!(
            Program::containerd().supervise(async {}, stopped.clone()),
            Program::kubelet(membership, link).supervise(programs::until_containerd_listens(), stopped.clone()),
            Program::proxy().supervise(helper.until_own_node(|_| true), stopped.clone()),
        )
    };
    let announce = async {
        helper.until_own_node(|node| node.is_ready).await;
        ready.send_replace(true);
        std::future::pending().await
    };
    tokio::select! {
        _ = programs => Ok(()),
        failure = helper.run() => failure,
        never = announce => never,
    }
}
