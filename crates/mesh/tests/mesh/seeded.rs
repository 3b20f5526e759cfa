//! Whatever is written in whatever order, a proxy ends up with just what an index made from scratch would give it.

use fastrand::Rng;

use crate::{Bed, gateway_definitions, pod};

const KINDS: [&str; 12] = [
    "Pod",
    "Pod",
    "Service",
    "EndpointSlice",
    "WorkloadEntry",
    "ServiceEntry",
    "AuthorizationPolicy",
    "PeerAuthentication",
    "Gateway",
    "GatewayClass",
    "Node",
    "Namespace",
];

/// Names and labels come from so few that objects keep meeting.
struct Writer(Rng);

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    fn name(&mut self) -> &'static str {
        self.pick(&["a", "b"])
    }

    fn namespace(&mut self) -> &'static str {
        self.pick(&["default", "default", "istio-system"])
    }

    fn selector(&mut self) -> &'static str {
        self.pick(&["{}", "{app: a}", "{app: b}", "{app: a, tier: t}"])
    }

    fn waypoint(&mut self) -> &'static str {
        self.pick(&[
            "",
            "istio.io/use-waypoint: none",
            "istio.io/use-waypoint: a",
            "istio.io/use-waypoint: b, istio.io/use-waypoint-namespace: default",
        ])
    }

    fn labels(&mut self) -> String {
        let more = self.pick(&["", "tier: t,", "tier: t,", "gateway.networking.k8s.io/gateway-name: a,"]);
        format!("{{app: {}, {more} {}}}", self.name(), self.waypoint())
    }

    fn terms(&mut self) -> &'static str {
        self.pick(&[
            "",
            "labels: {istio.io/waypoint-for: all}",
            "labels: {istio.io/waypoint-for: workload}, annotations: {ambient.istio.io/waypoint-inbound-binding: PROXY/1}",
        ])
    }

    fn object(&mut self, kind: &str, namespace: &str, name: &str) -> String {
        let (named, port) = (format!("name: {name}, namespace: {namespace}"), self.0.u16(80..83));
        let labelled = format!("{named}, labels: {}", self.labels());
        let (metadata, rest) = match kind {
            "Pod" => {
                let phase = self.pick(&["Running", "Running", "Running", "Failed"]);
                return pod(self.0.u8(1..4), &labelled, &format!("nodeName: {name}")).replace("Running", phase);
            }
            "Service" => {
                let (selector, target) = (self.selector(), self.pick(&["http", "90"]));
                (
                    labelled,
                    format!("spec: {{selector: {selector}, ports: [{{name: p, port: {port}, targetPort: {target}}}]}}"),
                )
            }
            "EndpointSlice" => (
                format!("{named}, labels: {{kubernetes.io/service-name: {}}}", self.name()),
                format!(
                    "addressType: IPv4, ports: [{{name: p, port: {port}}}], endpoints: [{{addresses: [192.0.2.{port}]}},
                     {{addresses: [10.0.0.1], targetRef: {{kind: Pod, namespace: {}, name: {}}}}}]",
                    self.namespace(),
                    self.name()
                ),
            ),
            "WorkloadEntry" => {
                (named, format!("spec: {{address: 192.0.2.1, labels: {}, ports: {{p: {port}}}}}", self.labels()))
            }
            "ServiceEntry" => {
                let hosts = self.pick(&["x.example", "y.example, x.example", "a.default.svc.cluster.local, y.example"]);
                let behind = match self.0.u8(..3) {
                    0 => format!("workloadSelector: {{labels: {}}}", self.selector()),
                    1 => format!("endpoints: [{{address: 192.0.2.{port}, labels: {}}}]", self.labels()),
                    _ => String::new(),
                };
                (
                    labelled,
                    format!("spec: {{hosts: [{hosts}], resolution: DNS, ports: [{{name: p, number: 1}}], {behind}}}"),
                )
            }
            "AuthorizationPolicy" => {
                let action = self.pick(&["ALLOW", "DENY", "AUDIT"]);
                (
                    named,
                    format!(
                        "spec: {{action: {action}, rules: [{{}}], selector: {{matchLabels: {}}}}}",
                        self.selector()
                    ),
                )
            }
            "PeerAuthentication" => {
                let [mode, at_port] = [(); 2].map(|()| self.pick(&["UNSET", "STRICT", "PERMISSIVE"]));
                let selector = self.pick(&["{}", "{app: a}"]);
                let ports = if selector == "{}" {
                    String::new()
                } else {
                    format!("portLevelMtls: {{'80': {{mode: {at_port}}}}}")
                };
                (named, format!("spec: {{mtls: {{mode: {mode}}}, selector: {{matchLabels: {selector}}}, {ports}}}"))
            }
            "Gateway" => {
                let admitted =
                    self.pick(&["from: Same", "from: All", "from: Selector, selector: {matchLabels: {app: a}}"]);
                let addresses = self.pick(&["", "{value: 10.96.0.9}", "{type: Hostname, value: w}"]);
                let rest = format!(
                    "spec: {{gatewayClassName: {}, listeners: [{{protocol: HBONE, allowedRoutes: {{namespaces: {{{admitted}}}}}}}]}},
                     status: {{addresses: [{addresses}]}}",
                    self.name()
                );
                (format!("{named}, {}", self.terms()), rest)
            }
            "GatewayClass" => (format!("name: {name}, {}", self.terms()), String::new()),
            "Node" => (format!("name: {name}, labels: {{topology.kubernetes.io/zone: z{port}}}"), String::new()),
            _ => (format!("name: {namespace}, labels: {{app: {name}, {}}}", self.waypoint()), String::new()),
        };
        format!("{{kind: {kind}, metadata: {{{metadata}}}, {rest}}}")
    }

    async fn change(&mut self, bed: &Bed) {
        let (kind, namespace, name) = (self.pick(&KINDS), self.namespace(), self.name());
        if kind != "Namespace" && self.0.u8(..5) == 0 {
            let namespace = if ["Node", "GatewayClass"].contains(&kind) { "" } else { namespace };
            // It may not be there.
            let _ = bed.erase(kind, &format!("{namespace}/{name}")).await;
        } else {
            // An apply that empties a map makes it null.
            let text = self.object(kind, namespace, name).replace(", selector: {matchLabels: {}}", "");
            let text = text.replace("workloadSelector: {labels: {}}", "");
            bed.write(&text).await.unwrap_or_else(|status| panic!("{status}\n{text}"));
        }
    }
}

#[tokio::test]
async fn the_incremental_index_always_equals_one_built_from_scratch() {
    for seed in 0..3 {
        let (bed, mut writer) = (Bed::new().await, Writer(Rng::with_seed(seed)));
        for definition in gateway_definitions() {
            bed.apply(&definition).await;
        }
        let (mut attentive, mut lagging) = (bed.proxy().await, bed.proxy().await);
        for step in 0..400 {
            println!("seed {seed}, step {step}");
            for _ in 0..if writer.0.u8(..10) == 0 { 5 } else { 1 } {
                writer.change(&bed).await;
            }
            bed.settle().await;
            attentive.catch_up(&bed).await;
        }
        lagging.catch_up(&bed).await;
        assert!(attentive.held[0].len() > 10, "{:?}", attentive.held[0].keys());
    }
}
