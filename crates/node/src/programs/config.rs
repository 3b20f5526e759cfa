//! The files that the stock programs read. They are written anew at each start.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::helper::cni::plugin;
use crate::joining::{Invitation, Server};
use crate::machine::{Link, Membership};
use crate::{layout, linux, system};

pub(crate) const STOCK_PLUGINS: [&str; 3] = ["ptp", "host-local", "loopback"];

/// Where systemd-resolved lists the servers behind its own address, which a pod cannot reach.
const REAL_RESOLVERS: &str = "/run/systemd/resolve/resolv.conf";

pub(crate) fn write(membership: &Membership, link: Link, plugins: &Path) -> Result<()> {
    let has_systemd = Path::new("/run/systemd/system").is_dir();
    system::make_folder(layout::CNI_CONFIGS)?;
    STOCK_PLUGINS.iter().try_for_each(|name| link_plugin(name, &plugins.join(name)))?;
    link_own_plugin()?;
    system::write(layout::CONTAINERD_CONFIG, containerd(membership, has_systemd))?;
    write_json(layout::KUBELET_CONFIG, &kubelet(link, has_systemd))?;
    write_json(layout::PROXY_CONFIG, &proxy(membership))?;
    write_json(layout::PROXY_KUBECONFIG, &kubeconfig(&membership.server, json!({"tokenFile": layout::PROXY_TOKEN})))
}

/// The kubelet makes its own kubeconfig from this one, and keeps any certificate that is still good.
pub(crate) fn write_bootstrap(Invitation { server, token, .. }: &Invitation) -> Result<()> {
    write_json(layout::BOOTSTRAP_KUBECONFIG, &kubeconfig(server, json!({"token": token.to_string()})))?;
    system::remove(layout::KUBELET_KUBECONFIG)
}

pub(crate) fn link_own_plugin() -> Result<()> {
    link_plugin(plugin::NAME, &std::env::current_exe()?)
}

/// containerd takes its plugins from one folder.
fn link_plugin(name: &str, target: &Path) -> Result<()> {
    let link = Path::new(layout::CNI_PLUGINS).join(name);
    system::make_folder(layout::CNI_PLUGINS)?;
    system::remove(&link)?;
    symlink(target, &link).with_context(|| format!("cannot make {}", link.display()))
}

fn write_json(path: &str, value: &Value) -> Result<()> {
    system::write(path, format!("{value:#}\n"))
}

/// Apart from any other containerd on the machine, such as Docker's.
fn containerd(membership: &Membership, has_systemd: bool) -> String {
    use layout::{CNI_CONFIGS, CNI_PLUGINS, CONTAINERD_SOCKET, RUN, STATE};
    let pause_image = membership.options.pause_image.as_ref().map(|image| format!("sandbox_image = {}", json!(image)));
    let (pause_image, is_restricted) = (pause_image.unwrap_or_default(), !linux::may_raise_limits());
    format!(
        r#"version = 2
root = "{STATE}/containerd"
state = "{RUN}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "{CONTAINERD_SOCKET}"

[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = {is_restricted}
{pause_image}

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{CNI_PLUGINS}"
conf_dir = "{CNI_CONFIGS}"

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = {has_systemd}
"#
    )
}

fn kubelet(link: Link, has_systemd: bool) -> Value {
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": link.address,
        "authentication": {"x509": {"clientCAFile": layout::AUTHORITY}},
        "rotateCertificates": true,
        "serverTLSBootstrap": true,
        "containerRuntimeEndpoint": format!("unix://{}", layout::CONTAINERD_SOCKET),
        "cgroupDriver": if has_systemd { "systemd" } else { "cgroupfs" },
        "clusterDNS": [layout::DNS_ADDRESS],
        "clusterDomain": layout::DOMAIN,
        "resolvConf": if Path::new(REAL_RESOLVERS).exists() { REAL_RESOLVERS } else { "/etc/resolv.conf" },
        "failSwapOn": false,
        // These two would otherwise leave things where a reset does not look.
        "makeIPTablesUtilChains": false,
        "volumePluginDir": format!("{}/volume-plugins", layout::STATE),
    });
    if !linux::may_raise_limits() {
        config["oomScoreAdj"] = json!(0);
    }
    config
}

fn proxy(membership: &Membership) -> Value {
    json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": layout::PROXY_KUBECONFIG},
        "hostnameOverride": membership.name,
        "mode": "nftables",
        "clusterCIDR": membership.pod_range,
        "oomScoreAdj": if linux::may_raise_limits() { -999 } else { 0 },
        // Zero leaves the machine's own settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    })
}

fn kubeconfig(server: &Server, user: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "node",
        "contexts": [{"name": "node", "context": {"cluster": "coracle", "user": "node"}}],
        "clusters": [{"name": "coracle", "cluster": {"server": server, "certificate-authority": layout::AUTHORITY}}],
        "users": [{"name": "node", "user": user}],
    })
}
