//! `exec` and `attach`.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use kube::api::{AttachParams, AttachedProcess};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::report::Live;
use super::{Place, Span, Work, pod_called, propose, terminal};
use crate::answer::Doc;
use crate::call::quoted;
use crate::error::{Code, Result};
use crate::link::Link;
use crate::loose::{Loose, object};
use crate::plan::Proposal;
use crate::redact::Redactor;

#[derive(clap::Args)]
pub(crate) struct Attach {
    /// A pod, or a workload as TYPE/NAME for one of its pods
    target: String,
    /// The container [default: the pod's main one]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Send it this command's standard input, which becomes part of the plan
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Join it to the terminal of whoever confirms. Nothing is redacted there, so it needs the grant reveal-secret
    #[arg(short, long, conflicts_with = "background")]
    tty: bool,
    /// Leave it running, for `session output` to read
    #[arg(long)]
    background: bool,
    #[command(flatten)]
    span: Span,
}

#[derive(clap::Args)]
pub(crate) struct Exec {
    #[command(flatten)]
    pub(crate) attach: Attach,
    /// What to run, and its arguments
    #[arg(last = true, required = true)]
    pub(crate) command: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Process {
    /// Empty to attach.
    pub(super) command: Vec<String>,
    /// In base64.
    input: Option<String>,
    pub(super) has_terminal: bool,
    pub(super) is_in_background: bool,
}

impl Attach {
    pub(crate) async fn propose(&self, link: &Link<'_>, command: &[String]) -> Result<Proposal> {
        let input = (self.stdin && !self.tty).then(|| link.call.read(Path::new("-"))).transpose()?;
        let input = input.map(|bytes| STANDARD.encode(bytes));
        let process =
            Process { command: command.to_vec(), input, has_terminal: self.tty, is_in_background: self.background };
        let (pod, _) = pod_called(link, &self.target).await?;
        propose(link, &pod, self.container.as_deref(), &self.span, Work::Process(process)).await
    }
}

impl Process {
    pub(super) fn detail(&self, redactor: &Redactor) -> String {
        let shown = redactor.object(object!({ "args": self.command }));
        let input = self
            .input
            .iter()
            .flat_map(|input| STANDARD.decode(input))
            .map(|it| format!("with the input {}", redactor.mark(&it)));
        shown.texts("args").map(quoted).chain(input).join(" ")
    }

    pub(super) async fn run(&self, place: Place<'_>, live: &Live) -> Result<()> {
        let options = match self.has_terminal {
            true => AttachParams::interactive_tty(),
            false => AttachParams::default().stdin(self.input.is_some()),
        };
        let mut process = place.open(&self.command, options).await?;
        live.describe(Doc::Record(Vec::new()));
        if self.has_terminal {
            terminal::join(&mut process).await?;
        } else {
            let input = self.input.iter().flat_map(|input| STANDARD.decode(input)).next().unwrap_or_default();
            let output = live.gather(process.stdout(), false);
            converse(&mut process, &input, output, live).await?;
        }
        finish(process, live).await
    }
}

impl Place<'_> {
    pub(super) async fn open(self, command: &[String], options: AttachParams) -> Result<AttachedProcess> {
        let options = options.container(self.container);
        Ok(match command {
            [] => self.pods.attach(self.pod, &options).await?,
            _ => self.pods.exec(self.pod, command, &options).await?,
        })
    }
}

/// Sends the input while it reads, and returns once the output has ended, whether or not all was taken.
pub(super) async fn converse(
    process: &mut AttachedProcess,
    input: &[u8],
    output: impl Future<Output = Result<()>>,
    live: &Live,
) -> Result<()> {
    let (sink, errors) = (process.stdin(), live.gather(process.stderr(), true));
    let feed = async {
        if let Some(mut sink) = sink {
            let _ = sink.write_all(input).await;
            let _ = sink.shutdown().await;
        }
        std::future::pending().await
    };
    tokio::select! {
        ended = async { tokio::try_join!(output, errors).map(drop) } => ended,
        never = feed => never,
    }
}

pub(super) async fn finish(mut process: AttachedProcess, live: &Live) -> Result<()> {
    let status = futures_util::future::OptionFuture::from(process.take_status()).await.flatten();
    let status = status.ok_or_else(|| Code::UpstreamFailed.says("the stream ended without an exit status"))?;
    let causes = status.details.iter().flat_map(|details| details.causes.iter().flatten());
    let mut codes = causes
        .filter(|cause| cause.reason.as_deref() == Some("ExitCode"))
        .filter_map(|it| it.message.as_ref()?.parse::<i64>().ok());
    let code = codes
        .next()
        .map(|code| code.try_into().unwrap_or(u8::MAX))
        .or((status.status.as_deref() == Some("Success")).then_some(0));
    live.exit_code.set(code);
    code.map(drop).ok_or_else(|| Code::UpstreamFailed.says(status.message.unwrap_or_default()))
}
