//! Coracle as containerd runs it, last in the chain of CNI plugins.

use std::env;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::sandbox::file_of;
use super::{MAX_MESSAGE_BYTES, Notice, Sandbox, VERSION};
use crate::helper::ADMISSION_TIME;
use crate::{layout, system};

pub(crate) const NAME: &str = "coracle-cni";

/// The specification's code for "try again later".
const TRY_LATER: u8 = 11;

pub(crate) fn run() -> ExitCode {
    let (output, status) = match perform() {
        Ok(output) => (output, ExitCode::SUCCESS),
        Err(why) => {
            (Some(json!({"cniVersion": VERSION, "code": TRY_LATER, "msg": format!("{why:#}")})), ExitCode::FAILURE)
        }
    };
    output.map_or(Ok(()), |output| writeln!(io::stdout(), "{output}")).map_or(ExitCode::FAILURE, |()| status)
}

fn variable(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("cannot read {name}"))
}

fn perform() -> Result<Option<Value>> {
    match variable("CNI_COMMAND")?.as_str() {
        "VERSION" => return Ok(Some(json!({"cniVersion": VERSION, "supportedVersions": [VERSION]}))),
        "ADD" => {
            let mut config: Value = serde_json::from_reader(io::stdin().lock().take(MAX_MESSAGE_BYTES))?;
            let so_far = config.get_mut("prevResult").context("no plugin ran before this one")?.take();
            tell(&Notice::Made(sandbox(&so_far)?))?;
            return Ok(Some(so_far));
        }
        "CHECK" => ensure!(file_of(&variable("CNI_CONTAINERID")?)?.exists(), "the pod is not known"),
        "DEL" => {
            let id = variable("CNI_CONTAINERID")?;
            system::remove(file_of(&id)?)?;
            // A helper that is not running will go by the files.
            let _ = tell(&Notice::Removed { id });
        }
        other => bail!("there is no command {other:?}"),
    }
    Ok(None)
}

fn sandbox(so_far: &Value) -> Result<Sandbox> {
    let arguments = variable("CNI_ARGS")?;
    let argument = |name: &str| {
        let value = arguments.split(';').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        value.map(String::from).with_context(|| format!("CNI_ARGS has no {name}"))
    };
    let listed = |key: &str| so_far[key].as_array().into_iter().flatten();
    let address = listed("ips").find_map(|ip| ip["address"].as_str()?.parse::<Ipv4Net>().ok());
    let link = listed("interfaces").find(|link| link["sandbox"].is_null()).and_then(|link| link["name"].as_str());
    Ok(Sandbox {
        id: variable("CNI_CONTAINERID")?,
        namespace: argument("K8S_POD_NAMESPACE")?,
        name: argument("K8S_POD_NAME")?,
        uid: argument("K8S_POD_UID")?,
        netns: variable("CNI_NETNS")?.into(),
        address: address.context("the pod has no IPv4 address")?.addr(),
        link: link.context("the pod has no link to the machine")?.to_owned(),
    })
}

fn tell(notice: &Notice) -> Result<()> {
    let exchange = || -> Result<Result<(), String>> {
        let mut helper = UnixStream::connect(layout::HELPER_SOCKET)?;
        helper.set_read_timeout(Some(ADMISSION_TIME + Duration::from_secs(5)))?;
        helper.write_all(&serde_json::to_vec(notice)?)?;
        helper.shutdown(Shutdown::Write)?;
        Ok(serde_json::from_reader(io::BufReader::new(helper.take(MAX_MESSAGE_BYTES)))?)
    };
    exchange().context("coracle does not answer on this node")?.map_err(|refusal| anyhow!(refusal))
}
