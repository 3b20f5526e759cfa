//! `debug`: a container beside a pod's own, or a pod that sees a node.

use coracle_object::Map;
use serde_json::json;

use crate::access::Grant;
use crate::change::{new_object, random_suffix};
use crate::error::{Result, usage};
use crate::link::{Link, Targets};
use crate::loose::{Loose, object, slot};
use crate::plan::{Proposal, Step};

#[derive(clap::Args)]
pub(crate) struct Debug {
    /// A pod, or node/NAME for a pod that has the node's namespaces, and its files under /host
    #[arg(value_name = "TARGET")]
    subject: String,
    /// The new container's image
    #[arg(long)]
    image: String,
    /// The new container's name [default: debugger- and five letters]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// See the processes of this container
    #[arg(long, value_name = "CONTAINER")]
    target: Option<String>,
    /// Keep its standard input open, so that a shell waits for exec or attach
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give it a terminal
    #[arg(short, long, requires = "stdin")]
    tty: bool,
    /// Its command [default: the image's]
    #[arg(last = true)]
    command: Vec<String>,
}

impl Debug {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let (kind, subject) = Targets::named(&self.subject, "pods").one_unredacted(link).await?;
        let name = self.container.clone().unwrap_or_else(|| format!("debugger-{}", random_suffix()));
        let mut container =
            json!({ "name": name, "image": self.image, "command": self.command, "stdin": self.stdin, "tty": self.tty });
        let step = match (subject.kind(), &self.target) {
            ("Pod", target) => {
                container["targetContainerName"] = json!(target);
                let add = |pod: &mut Map| {
                    slot(pod, "spec.ephemeralContainers").make_list().push(object!(container).into());
                    Ok(())
                };
                Step::edit(&kind, &subject, add)?.through("ephemeralcontainers")
            }
            ("Node", None) => {
                container["volumeMounts"] = json!([{ "name": "host", "mountPath": "/host" }]);
                let content = object!({ "spec": {
                    "nodeName": subject.name(), "hostNetwork": true, "hostPID": true, "hostIPC": true, "restartPolicy": "Never",
                    "tolerations": [{ "operator": "Exists" }], "volumes": [{ "name": "host", "hostPath": { "path": "/" } }], "containers": [container],
                } });
                new_object(link, "pods", &format!("node-debugger-{}", random_suffix()), content).await?
            }
            _ => return Err(usage("debug takes a pod or a node, and --target goes with a pod")),
        };
        let consequences = vec![format!("logs, exec and attach reach it as the container {name}")];
        Ok(Proposal { grants: vec![Grant::Exec], consequences, ..step.into() })
    }
}
