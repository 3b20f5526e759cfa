//! `cp`, which runs `tar` in the container.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use kube::api::AttachParams;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use super::archive::{self, Copied};
use super::exec::{converse, finish};
use super::report::Live;
use super::{Place, Span, Work, pod_called, propose};
use crate::answer::{Doc, record};
use crate::change::token::check_destination;
use crate::disk;
use crate::error::{Code, Result, at_file, usage};
use crate::link::Link;
use crate::plan::Proposal;

/// What tar's headers and padding may add.
const OVERHEAD_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub(crate) struct Copy {
    /// A local path, or POD:PATH
    source: String,
    /// POD:PATH, or a local path that is new. With a / at its end, the folder to copy into
    destination: String,
    /// The container [default: the pod's main one]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    #[command(flatten)]
    span: Span,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Transfer {
    local: PathBuf,
    /// In the container.
    folder: String,
    name: String,
    /// For an upload, the digest of its archive.
    upload: Option<String>,
}

fn remote(word: &str) -> Option<(&str, &str)> {
    word.split_once(':').filter(|(pod, _)| !pod.is_empty() && !pod.starts_with(['/', '.']))
}

fn base_name(path: &str) -> Result<&str> {
    let name = Path::new(path).file_name().and_then(|name| name.to_str());
    name.ok_or_else(|| Code::PathRefused.says(format_args!("{path:?} does not end in the name of a file or folder")))
}

impl Copy {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let named = |to: &str, from: &str| {
            Ok::<_, crate::error::Error>(if to.ends_with('/') || to == "." {
                format!("{}/{}", to.trim_end_matches('/'), base_name(from)?)
            } else {
                to.to_owned()
            })
        };
        let (pod, inside, local, is_upload) = match (remote(&self.source), remote(&self.destination)) {
            (Some((pod, path)), None) => (pod, path.to_owned(), named(&self.destination, path)?, false),
            (None, Some((pod, path))) => (pod, named(path, &self.source)?, self.source.clone(), true),
            _ => return Err(usage("just one of the two must be POD:PATH")),
        };
        let (local, name) = (link.call.local(Path::new(&local))?, base_name(&inside)?.to_owned());
        let folder = match Path::new(&inside).parent().unwrap_or(Path::new("")) {
            folder if folder.is_absolute() => folder.display().to_string(),
            folder => format!("./{}", folder.display()),
        };
        let packed = is_upload.then(|| archive::pack(&local, &name)).transpose()?;
        let is_hidden = |file: &Copied| file.path.iter().skip(1).any(|part| part.as_encoded_bytes().starts_with(b"."));
        if packed.as_ref().is_some_and(|(_, files)| files.iter().any(is_hidden)) {
            link.call.require_shell("a folder that holds hidden files")?;
        }

        let transfer = Transfer { local, folder, name, upload: packed.map(|(bytes, _)| disk::sha256(&bytes)) };
        transfer.check()?;
        propose(link, &pod_called(link, pod).await?.0, self.container.as_deref(), &self.span, Work::Copy(transfer))
            .await
    }
}

impl Transfer {
    pub(super) fn detail(&self) -> String {
        let (inside, local) = (Path::new(&self.folder).join(&self.name), self.local.display());
        if self.upload.is_some() {
            format!("{local} to {}", inside.display())
        } else {
            format!("{} to {local}", inside.display())
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.local.parent().filter(|folder| !folder.is_dir()) {
            _ if self.upload.is_some() => self.packed().map(drop),
            Some(folder) => Err(Code::PathRefused.says(format_args!("there is no folder {}", folder.display()))),
            None => check_destination(&self.local),
        }
    }

    fn packed(&self) -> Result<(Vec<u8>, Vec<Copied>)> {
        let packed = archive::pack(&self.local, &self.name)?;
        match Some(disk::sha256(&packed.0)) == self.upload {
            true => Ok(packed),
            false => Err(Code::WorkspaceChanged
                .says(format_args!("{} has changed since the plan was made", self.local.display()))),
        }
    }

    pub(super) async fn run(&self, place: Place<'_>, live: &Live) -> Result<()> {
        let files = if self.upload.is_some() { self.send(place, live).await? } else { self.fetch(place, live).await? };
        let rows = files.iter().map(
            |file| record! { "path": file.path.display().to_string(), "bytes": file.bytes, "sha256": &file.sha256 },
        );
        live.describe(record! { "files": Doc::table(rows) });
        Ok(())
    }

    async fn send(&self, place: Place<'_>, live: &Live) -> Result<Vec<Copied>> {
        let ((bytes, files), command) = (self.packed()?, ["tar", "-xmf", "-", "-C", &self.folder].map(String::from));
        let mut process = place.open(&command, AttachParams::default().stdin(true)).await?;
        let output = live.gather(process.stdout(), false);
        converse(&mut process, &bytes, output, live).await?;
        succeeded(process, live).await.map(|()| files)
    }

    async fn fetch(&self, place: Place<'_>, live: &Live) -> Result<Vec<Copied>> {
        // With ./ before it, no name can be taken for an option.
        let command = ["tar", "-cf", "-", "-C", &self.folder, &format!("./{}", self.name)].map(String::from);
        let mut spool =
            tempfile::tempfile_in(self.local.parent().unwrap_or(&self.local)).map_err(at_file(&self.local))?;
        let mut process = place.open(&command, AttachParams::default()).await?;
        let mut source = process.stdout();
        let output = async {
            let (mut piece, mut total) = (vec![0; 64 << 10], 0);
            while let Some(source) = &mut source
                && let Ok(count @ 1..) = source.read(&mut piece).await
            {
                total += count as u64;
                if total > archive::MAX_TOTAL_BYTES + OVERHEAD_BYTES {
                    return Err(archive::too_much());
                }
                spool.write_all(&piece[..count]).map_err(at_file(&self.local))?;
            }
            Ok(())
        };
        converse(&mut process, &[], output, live).await?;
        succeeded(process, live).await?;
        spool.rewind().map_err(at_file(&self.local))?;
        archive::unpack(std::io::BufReader::new(spool), &self.name, &self.local)
    }
}

async fn succeeded(process: kube::api::AttachedProcess, live: &Live) -> Result<()> {
    finish(process, live).await?;
    (live.exit_code.take() == Some(0))
        .then_some(())
        .ok_or_else(|| Code::UpstreamFailed.says("tar failed in the container"))
}
