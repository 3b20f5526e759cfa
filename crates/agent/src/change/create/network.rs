//! Services and Ingresses from flags.

use coracle_object::{Map, Value};
use itertools::Itertools;
use serde_json::json;

use crate::change::pairs;
use crate::change::workloads::number_or_name;
use crate::error::{Result, usage};
use crate::loose::object;

#[derive(clap::Args)]
pub(super) struct Service {
    /// The Service's type
    #[arg(value_name = "TYPE", value_parser = ["clusterip", "nodeport", "loadbalancer", "externalname"])]
    sort: String,
    /// The new object's name
    pub(super) name: String,
    /// A port, and the container's port that it leads to
    #[arg(long, value_name = "PORT[:TARGET]", value_delimiter = ',')]
    tcp: Vec<String>,
    /// An address, or None for a headless Service
    #[arg(long, value_name = "ADDRESS")]
    clusterip: Option<String>,
    /// The port on each node [default: a free one]
    #[arg(long, value_name = "PORT", requires = "tcp")]
    node_port: Option<u16>,
    /// The host that an externalname Service stands for
    #[arg(long, value_name = "HOST", required_if_eq("sort", "externalname"))]
    external_name: Option<String>,
}

impl Service {
    pub(super) fn content(&self) -> Result<Map> {
        let port = |word: &String| {
            let (port, target) = word.split_once(':').unwrap_or((word, word));
            let port: u16 = port.parse().map_err(|_| usage("--tcp takes PORT[:TARGET]"))?;
            Ok(
                json!({ "name": word.replace(':', "-"), "port": port, "targetPort": number_or_name(target), "nodePort": self.node_port }),
            )
        };
        let sort = ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]
            .into_iter()
            .find(|it| it.eq_ignore_ascii_case(&self.sort));
        let (labels, ports) = (json!({ "app": self.name }), self.tcp.iter().map(port).collect::<Result<Vec<_>>>()?);
        let spec = json!({ "type": sort, "selector": labels, "ports": ports, "clusterIP": self.clusterip, "externalName": self.external_name });
        Ok(object!({ "metadata": { "labels": labels }, "spec": spec }))
    }
}

#[derive(clap::Args)]
pub(super) struct Ingress {
    /// The new object's name
    pub(super) name: String,
    /// A * after the path makes it a prefix
    #[arg(long, value_name = "HOST/PATH=SERVICE:PORT[,tls[=SECRET]]", required_unless_present = "default_backend")]
    rule: Vec<String>,
    /// Its IngressClass
    #[arg(long)]
    class: Option<String>,
    /// Where requests go that match no rule
    #[arg(long, value_name = "SERVICE:PORT")]
    default_backend: Option<String>,
    /// An annotation
    #[arg(long, value_name = "KEY=VALUE")]
    annotation: Vec<String>,
}

impl Ingress {
    pub(super) fn content(&self) -> Result<Map> {
        let (mut paths, mut tls) = (Vec::new(), Vec::new());
        for rule in &self.rule {
            let malformed = || usage("--rule takes HOST/PATH=SERVICE:PORT[,tls[=SECRET]]");
            let (route, security) =
                rule.split_once(',').map_or((rule.as_str(), None), |(route, tls)| (route, Some(tls)));
            let (place, service) = route.split_once('=').ok_or_else(malformed)?;
            let (host, path) = place.split_at(place.find('/').ok_or_else(malformed)?);
            let (path, sort) = path.strip_suffix('*').map_or((path, "Exact"), |prefix| (prefix, "Prefix"));
            paths.push((host, json!({ "path": path, "pathType": sort, "backend": backend(service)? })));
            if let Some(security) = security {
                let secret = security.strip_prefix("tls").ok_or_else(malformed)?.strip_prefix('=');
                tls.push(
                    json!({ "hosts": Vec::from_iter(Some(host).filter(|it| !it.is_empty())), "secretName": secret }),
                );
            }
        }
        let hosts = paths.into_iter().into_group_map().into_iter().sorted_by_key(|(host, _)| *host);
        let rules = Vec::from_iter(hosts.map(|(host, paths)| json!({ "host": host, "http": { "paths": paths } })));
        let fallback = self.default_backend.as_deref().map(backend).transpose()?;
        let spec = json!({ "ingressClassName": self.class, "defaultBackend": fallback, "rules": rules, "tls": tls });
        Ok(object!({ "metadata": { "annotations": Value::from(pairs(&self.annotation)?) }, "spec": spec }))
    }
}

fn backend(word: &str) -> Result<serde_json::Value> {
    let (name, port) = word.split_once(':').ok_or_else(|| usage("a backend is SERVICE:PORT"))?;
    let port = port.parse::<u16>().map_or(json!({ "name": port }), |number| json!({ "number": number }));
    Ok(json!({ "service": { "name": name, "port": port } }))
}
