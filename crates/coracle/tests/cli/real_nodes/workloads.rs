use std::fs;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::Path;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};

use super::lab::{Lab, ROUTER, eventually, within};
use super::{pod, streams};

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn pods_on_two_machines_do_what_pods_do() {
    let Some(lab) = Lab::with_cluster("") else { return };
    lab.deploy_web();
    for (client, server) in [("n1", "n2"), ("n2", "n1"), ("n2", "n2")] {
        lab.until_in(&format!("client-{client}"), "wget -qO- web", &format!("web on {server}"));
    }
    check_names(&lab);
    check_the_world_outside(&lab);
    streams::check(&lab);
    check_a_static_pod(&lab);
    check_the_api_from_a_pod(&lab);
    check_claims(&lab);
    lab.until("kubectl top node n2", "Mi");
    lab.until("kubectl top pod client-n2", "Mi");
}

/// A name server on the router, which knows only `outside.test`.
fn serve_outside_names(lab: &Lab) {
    let socket = within(&lab.router_netns(), || UdpSocket::bind((ROUTER, 53)).unwrap());
    let mut packet = [0; 512];
    std::thread::spawn(move || {
        while let Ok((length, client)) = socket.recv_from(&mut packet) {
            let mut reply = Message::from_vec(&packet[..length]).unwrap().into_response();
            let query = reply.queries[0].clone();
            if query.name.to_ascii() != "outside.test." {
                reply.metadata.response_code = ResponseCode::NXDomain;
            } else if query.query_type == RecordType::A {
                reply.add_answer(Record::from_rdata(query.name, 5, RData::from(ROUTER.parse::<Ipv4Addr>().unwrap())));
            }
            socket.send_to(&reply.to_vec().unwrap(), client).unwrap();
        }
    });
}

fn check_names(lab: &Lab) {
    serve_outside_names(lab);
    lab.apply(
        "---\n{apiVersion: v1, kind: Service, metadata: {name: each},
  spec: {clusterIP: None, selector: {app: web}, ports: [{name: http, port: 8080}]}}
---\n{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: outside.test}}",
    );
    let address = lab.kubectl("get pods -l app=web -o jsonpath={.items[0].status.podIP}");
    let dashed = address.replace('.', "-");
    for (question, answer) in [
        ("-type=a each.default.svc.cluster.local", address.as_str()),
        ("-type=srv _http._tcp.each.default.svc.cluster.local", &format!("8080 {dashed}.each.default.svc")),
        (&format!("-type=a {dashed}.default.pod.cluster.local"), &address),
        ("-type=a alias.default.svc.cluster.local", ROUTER),
        ("-type=a outside.test", ROUTER),
    ] {
        lab.until_in("client-n2", &format!("nslookup {question}"), answer);
    }
}

fn check_the_world_outside(lab: &Lab) {
    let listener = within(&lab.router_netns(), || TcpListener::bind((ROUTER, 80)).unwrap());
    listener.set_nonblocking(true).unwrap();
    let (_, caller) = eventually(|| {
        lab.kubectl("exec client-n2 -- sh -c 'timeout 1 nc outside.test 80; true'");
        listener.accept().map_err(|why| format!("a call from the pod: {why}"))
    });
    assert_eq!(caller.ip().to_string(), "10.200.0.2");

    let serve = "command: [sh, -c, 'echo by host port >/tmp/index.html; exec httpd -f -p 80 -h /tmp'],
  ports: [{containerPort: 80, hostPort: 8000}]";
    lab.apply(&pod("name: exposed", "nodeName: n2", serve));
    lab.until("timeout 5 busybox wget -qO- 10.200.0.2:8000", "by host port");
    lab.until_in("exposed", "wget -qO- 10.200.0.2:8000", "by host port");
    lab.kubectl("create service nodeport public --tcp 80:8080 --node-port 30080");
    lab.kubectl("set selector service public app=web");
    lab.until("timeout 5 busybox wget -qO- 10.200.0.1:30080", "web on n2");
}

/// The API knows it by another uid than its kubelet does.
fn check_a_static_pod(lab: &Lab) {
    let manifest = pod("name: fixed", "", "");
    fs::write(lab.machines[1].path("/run/static-pod.yaml"), manifest).unwrap();
    lab.until_in("fixed-n2", "wget -qO- web", "web on n");
}

/// The machine's kubectl is lent to the pod, with the libraries that it may need.
fn check_the_api_from_a_pod(lab: &Lab) {
    let kubectl = lab.outside("realpath $(command -v kubectl)");
    let paths = ["/lib", "/lib64", "/usr", &kubectl].into_iter().filter(|path| Path::new(path).exists());
    let lend = |(index, path)| {
        let mount = format!("{{name: v{index}, mountPath: '{path}', readOnly: true}},");
        (format!("{{name: v{index}, hostPath: {{path: '{path}'}}}},"), mount)
    };
    let (volumes, mounts): (String, String) = paths.enumerate().map(lend).unzip();
    lab.kubectl("create serviceaccount reader");
    lab.kubectl("create rolebinding reader --clusterrole view --serviceaccount default:reader");
    let spec = format!("nodeName: n2, serviceAccountName: reader, volumes: [{volumes}]");
    lab.apply(&pod("name: reader", &spec, &format!("volumeMounts: [{mounts}]")));
    lab.until_in("reader", &format!("{kubectl} get pods -o name"), "pod/client-n1");
    lab.until_in("reader", &format!("{kubectl} get secrets"), "system:serviceaccount:default:reader");
}

fn check_claims(lab: &Lab) {
    let claim = |name: &str, mode: &str| {
        let claim = format!(
            "---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}},
  spec: {{accessModes: [ReadWriteOnce], volumeMode: {mode}, resources: {{requests: {{storage: 1Mi}}}}}}}}\n"
        );
        let spec = format!(
            "securityContext: {{runAsUser: 7}}, volumes: [{{name: v, persistentVolumeClaim: {{claimName: {name}}}}}]"
        );
        let place = if mode == "Block" { "volumeDevices: [{devicePath" } else { "volumeMounts: [{mountPath" };
        claim + &pod(&format!("name: {name}"), &spec, &format!("{place}: /data, name: v}}]"))
    };
    lab.apply(&claim("raw", "Block"));
    lab.until("kubectl events --for pvc/raw", "cannot be a block device");

    lab.apply(&claim("keeper", "Filesystem"));
    lab.until_in("keeper", "echo kept >/data/file; cat /data/file", "kept");
    lab.kubectl("delete pod keeper");
    lab.apply(&claim("keeper", "Filesystem"));
    lab.until_in("keeper", "cat /data/file", "kept");

    lab.kubectl("delete -f manifest.yaml");
    lab.until("kubectl get persistentvolumes", "No resources found");
    let left = || lab.machines.iter().map(|it| it.run("ls /var/lib/coracle-volumes || true")).collect::<String>();
    eventually(|| left().is_empty().then_some(()).ok_or("the volume's folder to go".into()));
}
