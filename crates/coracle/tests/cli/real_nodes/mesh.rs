//! The node's part in the mesh, with a stand-in for ztunnel that answers each connection with where it arrived.

use std::collections::BTreeMap;
use std::io::{IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prost::Message;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::Signal;
use socket2::{Domain, SockAddr, Socket, Type};

use super::lab::{Lab, Machine, eventually, within};
use super::pod;

const FLAGS: &str = "--mesh-listen 127.0.0.1:0";
const REDIRECTIONS: &str = r"kubectl get pods -A \
    -o jsonpath='{range .items[*]}{.metadata.name}={.metadata.annotations.ambient\.istio\.io/redirection} {end}'";

#[derive(Message)]
struct Request {
    #[prost(message, tag = 1)]
    add: Option<Add>,
    #[prost(message, tag = 2)]
    delete: Option<Delete>,
    #[prost(message, tag = 3)]
    snapshot_sent: Option<()>,
}

#[derive(Message)]
struct Add {
    #[prost(string, tag = 1)]
    id: String,
    #[prost(message, tag = 2)]
    info: Option<Info>,
}

#[derive(Message)]
struct Info {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    namespace: String,
    #[prost(string, tag = 3)]
    account: String,
}

#[derive(Message)]
struct Delete {
    #[prost(string, tag = 2)]
    id: String,
}

/// It serves until it is dropped, or the helper goes.
struct StandIn(Arc<Mutex<Served>>);

#[derive(Default)]
struct Served {
    pods: BTreeMap<String, (String, [TcpListener; 3])>,
    is_ready: bool,
}

impl StandIn {
    fn connect(machine: &Machine) -> Self {
        let socket = eventually(|| {
            let socket = Socket::new(Domain::UNIX, Type::SEQPACKET, None).unwrap();
            let connected = socket.connect(&SockAddr::unix(machine.path("/run/ztunnel/ztunnel.sock")).unwrap());
            connected.map(|()| socket).map_err(|why| format!("the helper's socket: {why}"))
        });
        socket.send(&[0x08, 1]).unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
        let served = Arc::<Mutex<Served>>::default();
        let own = Arc::downgrade(&served);
        std::thread::spawn(move || {
            while let Some(served) = own.upgrade() {
                let (mut packet, mut space) = ([0; 1024], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
                let mut extras = RecvAncillaryBuffer::new(&mut space);
                match recvmsg(&socket, &mut [IoSliceMut::new(&mut packet)], &mut extras, RecvFlags::CMSG_CLOEXEC) {
                    Ok(received) if received.bytes == 0 => return,
                    Ok(received) => {
                        let netns = extras.drain().find_map(|extra| match extra {
                            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
                            _ => None,
                        });
                        served.lock().unwrap().obey(Request::decode(&packet[..received.bytes]).unwrap(), netns);
                        socket.send(&[0x0a, 0]).unwrap();
                    }
                    Err(_) => served.lock().unwrap().answer_callers(),
                }
            }
        });
        Self(served)
    }

    #[track_caller]
    fn until_it_serves(&self, wanted: &[&str]) {
        eventually(|| {
            let served = self.0.lock().unwrap();
            let mut names = Vec::from_iter(served.pods.values().map(|(name, _)| name.as_str()));
            names.sort();
            if served.is_ready && names == wanted { Ok(()) } else { Err(format!("{wanted:?}, not {names:?}")) }
        });
    }
}

impl Served {
    fn obey(&mut self, Request { add, delete, snapshot_sent }: Request, netns: Option<OwnedFd>) {
        assert_eq!(add.is_some(), netns.is_some());
        if let Some((Add { id, info }, netns)) = add.zip(netns) {
            let listen = || [15001, 15006, 15008].map(|port| TcpListener::bind(("0.0.0.0", port)).unwrap());
            let listeners = within(Path::new(&format!("/proc/self/fd/{}", netns.as_raw_fd())), listen);
            listeners.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
            let Info { name, namespace, account } = info.unwrap();
            self.pods.insert(id, (format!("{namespace}/{name} as {account}"), listeners));
        }
        delete.iter().for_each(|Delete { id }| drop(self.pods.remove(id).unwrap()));
        self.is_ready |= snapshot_sent.is_some();
    }

    fn answer_callers(&self) {
        for (name, listeners) in self.pods.values() {
            for (listener, (mut caller, _)) in listeners.iter().filter_map(|it| Some((it, it.accept().ok()?))) {
                let (_, port) = (caller.read(&mut [0; 4096]), listener.local_addr().unwrap().port());
                let _ = write!(caller, "HTTP/1.0 200 OK\r\n\r\n{port} of {name}\n");
            }
        }
    }
}

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn a_label_puts_running_and_new_pods_behind_the_proxy_and_its_removal_takes_them_out() {
    let Some(mut lab) = Lab::new() else { return };
    lab.up(FLAGS);
    lab.machines[0].until_ready();
    let serve = "command: [sh, -c, 'echo plain >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']";
    let system = pod("name: system, namespace: kube-system, labels: {istio.io/dataplane-mode: ambient}", "", "");
    lab.apply(
        &[pod("name: web", "", serve), pod("name: out, labels: {istio.io/dataplane-mode: none}", "", ""), system]
            .concat(),
    );
    std::fs::write(lab.machines[0].path("/run/static-pod.yaml"), pod("name: fixed", "", "")).unwrap();
    lab.until("kubectl get pods", "fixed-n1");
    lab.kubectl("wait pods --all -A --for condition=Ready --timeout 2m");
    let web = lab.kubectl("get pod web -o jsonpath={.status.podIP}");
    let fetch = |port: u16| format!("wget -qO- {web}:{port}");
    lab.until_in("out", &fetch(8080), "plain");

    // With no proxy, a running pod is cut off and a new one does not start.
    lab.kubectl("label namespace default istio.io/dataplane-mode=ambient");
    lab.apply(&pod("name: new", "", &format!("command: [sh, -c, '{}; sleep 1000']", fetch(8080))));
    lab.until(REDIRECTIONS, "fixed-n1= new=pending out= web=pending system= ");
    lab.until_in("out", &fetch(8080), "Connection refused");
    assert_eq!(lab.kubectl("get pod new -o jsonpath={.status.phase}"), "Pending");

    // As a firewall service does when it starts. The probe below shows that the table comes back.
    lab.machines[0].run("nft delete table ip coracle-mesh");
    let proxy = StandIn::connect(&lab.machines[0]);
    lab.until(REDIRECTIONS, "fixed-n1= new=enabled out= web=enabled system= ");
    assert_eq!(lab.until("kubectl logs new", " of "), "15001 of default/new as default\n");
    lab.until_in("out", &fetch(8080), "15006 of default/web");
    lab.until_in("out", &fetch(15008), "15008 of default/web");
    lab.until_in("web", &fetch(8080), "plain");
    // This is how the kubelet probes.
    eventually(|| match lab.machines[0].run(&format!("timeout 5 busybox {}", fetch(8080))) {
        answer if answer == "plain" => Ok(()),
        answer => Err(format!("a probe to pass, and not to reach {answer}")),
    });

    // An open connection to the tunnel's port, which a policy stops as it does a new one.
    let leave_running = |pod: &str, line: &str| lab.until_in(pod, &format!("({line}) >/tmp/out 2>&1 & echo ok"), "ok");
    let out = lab.kubectl("get pod out -o jsonpath={.status.podIP}");
    leave_running("out", "sleep 1000 | nc -l -p 15008");
    leave_running("fixed-n1", &format!("while sleep 0.1; do echo; done | until nc {out} 15008; do sleep 1; done"));
    let flow = "was=$(wc -l </tmp/out); sleep 1; [ $was = $(wc -l </tmp/out) ] && echo stands || echo flows";
    lab.until_in("out", flow, "flows");
    lab.apply(
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: shut}, spec: {podSelector: {}}}",
    );
    lab.until_in("out", &format!("timeout 2 {} || echo shut", fetch(15008)), "shut");
    lab.until_in("out", flow, "stands");
    lab.kubectl("delete networkpolicy/shut pod/new");
    lab.until_in("out", flow, "flows");
    proxy.until_it_serves(&["default/web as default"]);

    // kubectl reads the pod first, which the helper may not.
    let as_helper = "kubectl patch pod web --subresource status \
        --as system:serviceaccount:kube-system:coracle-node --as-group system:masters";
    for patch in [r#"{"status": {"message": "x"}}"#, r#"{"metadata": {"labels": {"x": "x"}}}"#] {
        lab.until(&format!("{as_helper} -p '{patch}'"), "may only say whether a pod is in the mesh");
    }

    // A helper that starts again hands the pod over again, and still knows to take it out.
    lab.machines[0].stop(Signal::KILL);
    drop(proxy);
    lab.up(FLAGS);
    let proxy = StandIn::connect(&lab.machines[0]);
    proxy.until_it_serves(&["default/web as default"]);
    lab.kubectl("label namespace default istio.io/dataplane-mode-");
    proxy.until_it_serves(&[]);
    lab.until(REDIRECTIONS, "out= web= system= ");
    lab.until_in("out", &fetch(8080), "plain");
    assert!(!lab.machines[0].run("nft list tables").contains("coracle-mesh"));
    assert_eq!(lab.kubectl("get pod web -o jsonpath={..restartCount}"), "0");
}
