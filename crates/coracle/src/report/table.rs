//! A report for the terminal.

use std::io::{Result, Write};

use itertools::Itertools;

use super::tally::{Cluster, Host, Load, Loads, Report};
use crate::output::{Inert, counted, table};

/// The resources that have a column each. The rest share one.
const COLUMNS: [&str; 3] = ["cpu", "memory", "pods"];

pub(super) fn write(Report { cluster, pending }: &Report, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{}", headline(cluster))?;
    let resources = cluster.resources.iter().map(|(name, total)| {
        let Load { capacity, allocatable, requested, limits } = total.load;
        let share = |part| format!("{}{}", amount(name, part), percent(part, allocatable));
        let [capacity, allocatable, free, unscheduled] =
            [capacity, allocatable, total.largest_free, total.unscheduled].map(|number| amount(name, number));
        vec![name.to_string(), capacity, allocatable, share(requested), share(limits), free, unscheduled]
    });
    table(out, "RESOURCE\tCAPACITY\tALLOCATABLE\tREQUESTED\tLIMITS\tLARGEST FREE\tUNSCHEDULED", resources)?;

    let zones = cluster.zones.iter().map(|zone| with_packing([&zone.name, &zone.nodes.to_string()], &zone.resources));
    table(out, "ZONE\tNODES\tCPU\tMEMORY\tPODS\tOTHER", zones)?;
    let nodes = cluster.nodes.iter().map(|node| with_packing([&node.name, &node.zone, state(node)], &node.resources));
    table(out, "NODE\tZONE\tSTATE\tCPU\tMEMORY\tPODS\tOTHER", nodes)?;

    let pods = pending.iter().map(|pod| {
        let name = format!("{}/{}", pod.namespace, pod.name);
        vec![name, pod.node.to_string(), pod.reason.to_string(), pod.message.to_string()]
    });
    table(out, "PENDING POD\tNODE\tREASON\tMESSAGE", pods)
}

fn headline(Cluster { server, nodes, pods, .. }: &Cluster) -> String {
    let ready = nodes.iter().filter(|node| node.ready).count();
    let others =
        [(pods.unscheduled, "unscheduled"), (pods.on_missing_nodes, "on missing nodes"), (pods.finished, "finished")];
    let others = others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    let (nodes, placed) = (counted(nodes.len(), "node"), counted(pods.placed, "pod"));
    format!("{}: {ready} of {nodes} ready; {placed} placed{}", Inert(server), others.format(""))
}

fn state(node: &Host) -> &'static str {
    match (node.ready, node.cordoned) {
        (true, false) => "Ready",
        (true, true) => "Ready,Cordoned",
        (false, false) => "NotReady",
        (false, true) => "NotReady,Cordoned",
    }
}

/// `cells`, and then how much is requested of what is allocatable.
fn with_packing<const N: usize>(cells: [&str; N], loads: &Loads) -> Vec<String> {
    let packing = |name: &str, &Load { requested, allocatable, .. }: &Load| {
        format!("{}/{}{}", amount(name, requested), amount(name, allocatable), percent(requested, allocatable))
    };
    let columns = COLUMNS.map(|name| loads.get(name).map(|load| packing(name, load)).unwrap_or_default());
    // Every node has disk, and few pods ask for any.
    let is_telling =
        |name: &str, load: &Load| !COLUMNS.contains(&name) && (name != "ephemeral-storage" || load.requested > 0);
    let others = loads.iter().filter(|(name, load)| is_telling(name, load));
    let others = others.map(|(name, load)| format!("{name} {}", packing(name, load))).join(", ");
    cells.into_iter().map(String::from).chain(columns).chain([others]).collect()
}

/// Rounded down, so that 100% is full.
fn percent(part: i64, whole: i64) -> String {
    (i128::from(part) * 100).checked_div(whole.into()).map(|percent| format!(" ({percent}%)")).unwrap_or_default()
}

/// To two decimals, in cores or in the largest unit of bytes that fits.
fn amount(resource: &str, number: i64) -> String {
    let is_bytes = matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
    let mut units = [(1 << 50, "Pi"), (1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi"), (1 << 10, "Ki")].into_iter();
    let (size, unit): (i64, _) = match resource {
        "cpu" if (1..1000).contains(&number) => (1, "m"),
        "cpu" => (1000, ""),
        _ => units.find(|(size, _)| is_bytes && number >= *size).unwrap_or((1, "")),
    };
    format!("{}{unit}", (number as f64 / size as f64 * 100.0).round() / 100.0)
}
