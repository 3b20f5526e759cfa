//! Deployments, Jobs and CronJobs from flags.

use coracle_object::Map;
use serde_json::{Value, json};

use crate::error::{Result, usage};
use crate::link::{Link, Targets};
use crate::loose::{Loose, object, slot};

/// It is named for its image: `nginx` for `docker.io/nginx:1.29`.
fn container(image: &str, command: &[String]) -> Value {
    let name = image
        .split('@')
        .next()
        .and_then(|it| it.rsplit('/').next())
        .and_then(|it| it.split(':').next())
        .unwrap_or_default();
    json!({ "name": name.replace(['_', '.'], "-").to_lowercase(), "image": image, "command": command })
}

#[derive(clap::Args)]
pub(super) struct Deployment {
    /// The new object's name
    pub(super) name: String,
    /// The container's image
    #[arg(long)]
    image: String,
    /// How many pods
    #[arg(short, long, value_name = "COUNT", default_value_t = 1)]
    replicas: u32,
    /// A port to declare
    #[arg(long)]
    port: Option<u16>,
    /// The container's command [default: the image's]
    #[arg(last = true)]
    command: Vec<String>,
}

impl Deployment {
    pub(super) fn content(&self) -> Map {
        let (labels, mut container) = (json!({ "app": self.name }), container(&self.image, &self.command));
        container["ports"] = json!(self.port.map(|port| [json!({ "containerPort": port })]));
        let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
        object!({ "metadata": { "labels": labels }, "spec": { "replicas": self.replicas, "selector": { "matchLabels": labels }, "template": template } })
    }
}

#[derive(clap::Args)]
pub(super) struct Job {
    /// The new object's name
    pub(super) name: String,
    /// The container's image
    #[arg(long, required_unless_present = "from")]
    image: Option<String>,
    /// Run a CronJob now
    #[arg(long, value_name = "cronjob/NAME", conflicts_with_all = ["image", "command"])]
    from: Option<String>,
    /// The container's command [default: the image's]
    #[arg(last = true)]
    command: Vec<String>,
}

impl Job {
    pub(super) async fn content(&self, link: &Link<'_>) -> Result<Map> {
        let Some(source) = &self.from else {
            let container = container(self.image.as_deref().unwrap_or_default(), &self.command);
            return Ok(
                object!({ "spec": { "template": { "spec": { "restartPolicy": "Never", "containers": [container] } } } }),
            );
        };
        let (_, owner) = Targets::named(source, "cronjobs.batch").one_unredacted(link).await?;
        let mut job = owner.find("spec.jobTemplate").as_map().ok_or_else(|| usage("--from takes a CronJob"))?.clone();
        slot(&mut job, "metadata.annotations").make_map().insert("cronjob.kubernetes.io/instantiate", "manual");
        let reference = object!({ "apiVersion": "batch/v1", "kind": "CronJob", "name": owner.name(), "uid": owner.uid(), "controller": true });
        slot(&mut job, "metadata.ownerReferences").make_list().push(reference.into());
        Ok(job)
    }
}

#[derive(clap::Args)]
pub(super) struct CronJob {
    /// The new object's name
    pub(super) name: String,
    /// The container's image
    #[arg(long)]
    image: String,
    /// In cron's form
    #[arg(long)]
    schedule: String,
    /// When a container that has ended is started again
    #[arg(long, value_parser = ["OnFailure", "Never"], default_value = "OnFailure")]
    restart: String,
    /// The container's command [default: the image's]
    #[arg(last = true)]
    command: Vec<String>,
}

impl CronJob {
    pub(super) fn content(&self) -> Map {
        let template =
            json!({ "spec": { "restartPolicy": self.restart, "containers": [container(&self.image, &self.command)] } });
        object!({ "spec": { "schedule": self.schedule, "jobTemplate": { "spec": { "template": template } } } })
    }
}
