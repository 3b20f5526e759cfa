//! Joins a person's terminal to a remote one.

use std::io::stdin;

use futures_util::SinkExt;
use kube::api::{AttachedProcess, TerminalSize};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Code, Result};

/// Puts the terminal's settings back when it is dropped.
struct RawMode(Termios);

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

pub(super) async fn join(process: &mut AttachedProcess) -> Result<()> {
    relay(process).await.map_err(|cause| Code::LocalFailure.says(format_args!("the terminal: {cause}")))
}

async fn relay(process: &mut AttachedProcess) -> std::io::Result<()> {
    let (Some(mut sink), Some(mut source), Some(mut sizes)) =
        (process.stdin(), process.stdout(), process.terminal_size())
    else {
        return Err(std::io::ErrorKind::NotConnected.into());
    };
    let (mut settings, mut resizes) = (tcgetattr(stdin())?, signal(SignalKind::window_change())?);
    let _restore = RawMode(settings.clone());
    settings.make_raw();
    tcsetattr(stdin(), OptionalActions::Now, &settings)?;
    let follow_size = async {
        while let Ok(size) = tcgetwinsize(stdin())
            && sizes.send(TerminalSize { width: size.ws_col, height: size.ws_row }).await.is_ok()
            && resizes.recv().await.is_some()
        {}
    };
    let (mut keys, mut screen) = (tokio::io::stdin(), tokio::io::stdout());
    let upward = async {
        let _ = tokio::join!(tokio::io::copy(&mut keys, &mut sink), follow_size);
        std::future::pending().await
    };
    tokio::select! {
        shown = tokio::io::copy(&mut source, &mut screen) => shown.map(drop),
        never = upward => never,
    }
}
