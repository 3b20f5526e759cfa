//! `confirm` is killed at each request that it makes, before the cluster gets it and after.

use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use rustix::process::{Pid, Signal, kill_process};

use super::*;

#[derive(Default)]
struct Trap {
    /// Counts down twice for each request: as it arrives, and as its reply leaves.
    fuse: Option<usize>,
    victim: Option<Pid>,
    /// Each write that reached the cluster.
    writes: Vec<String>,
}

impl Trap {
    fn springs(&mut self) -> bool {
        let is_due = self.fuse == Some(0);
        self.fuse = self.fuse.and_then(|fuse| fuse.checked_sub(1));
        is_due && kill_process(self.victim.unwrap(), Signal::KILL).is_ok()
    }
}

/// Puts a proxy in the kubeconfig.
fn set_trap(desk: &Desk) -> Arc<Mutex<Trap>> {
    let (trap, client) = (Arc::new(Mutex::new(Trap::default())), desk.client.clone());
    let listener = desk.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    let config = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}], "clusters": [{"name": "a", "cluster": cluster}]});
    desk.home.write("config", config.to_string());
    let shared = trap.clone();
    let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        let (trap, client) = (shared.clone(), client.clone());
        async move {
            let (head, body) = request.into_parts();
            let (body, line) = (body.collect().await?.to_bytes(), format!("{} {}", head.method, head.uri.path()));
            anyhow::ensure!(!trap.lock().unwrap().springs());
            if head.method != "GET" && !line.contains("selfsubject") && !head.uri.to_string().contains("dryRun") {
                trap.lock().unwrap().writes.push(line);
            }
            let (head, body) = client.send(http::Request::from_parts(head, body.into())).await?.into_parts();
            let reply = http::Response::from_parts(head, Full::new(body.collect_bytes().await?));
            anyhow::ensure!(!trap.lock().unwrap().springs());
            Ok(reply)
        }
    });
    desk.runtime.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let socket = hyper_util::rt::TokioIo::new(socket);
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(socket, service.clone()));
        }
    });
    trap
}

fn config_map(name: &str, value: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: {value}}}}}\n")
}

#[test]
fn no_write_is_sent_twice_wherever_confirm_is_killed() {
    let desk = Desk::new(&["--nodes", "0"]);
    let (trap, mut outcomes) = (set_trap(&desk), std::collections::BTreeSet::new());
    for verb in ["apply", "delete"] {
        for fuse in 0.. {
            let [old, new] = ["old", "new"].map(|name| format!("{name}-{verb}-{fuse}"));
            desk.given(
                &(config_map(&old, "one") + &if verb == "delete" { config_map(&new, "one") } else { String::new() }),
            );
            desk.home.write("both.yaml", config_map(&old, "two") + &config_map(&new, "two"));
            let line = confirm(&desk.json(&format!("{verb} -f both.yaml")));
            let mut child = {
                let mut trap = trap.lock().unwrap();
                let child = desk.command(&line).stdout(std::process::Stdio::null()).spawn().unwrap();
                *trap = Trap { fuse: Some(fuse), victim: Some(Pid::from_child(&child)), writes: Vec::new() };
                child
            };
            if child.wait().unwrap().success() {
                trap.lock().unwrap().fuse = None;
                assert!(fuse >= 14, "it made only {fuse} steps");
                break;
            }
            desk.run(&line);
            let answer: Value = serde_json::from_str(&desk.run(&format!("{line} --json")).1).unwrap();
            let (writes, states) = (trap.lock().unwrap().writes.clone(), column(&answer["steps"], "state"));
            assert!(writes.len() < 2 || writes.len() == 2 && writes[0] != writes[1], "{verb} {fuse}: {writes:?}");
            assert_eq!(
                states.iter().filter(|state| **state == "done").count(),
                writes.len(),
                "{verb} {fuse}: {answer}"
            );
            outcomes.insert(states.join(" "));
        }
    }
    assert_eq!(
        Vec::from_iter(outcomes),
        ["done done", "done uncertain", "done unsent", "uncertain unsent", "unsent unsent"]
    );
}

#[test]
fn of_many_confirms_at_once_one_writes() {
    let desk = Desk::new(&["--nodes", "0"]);
    let trap = set_trap(&desk);
    let line = confirm(&desk.json("create cm a"));
    let all = [(); 6].map(|()| desk.command(&line).stdout(std::process::Stdio::null()).spawn());
    all.into_iter().for_each(|child| drop(child.unwrap().wait()));
    assert_eq!(trap.lock().unwrap().writes, ["POST /api/v1/namespaces/default/configmaps"]);
}

#[test]
fn a_write_that_may_have_been_done_is_not_tried_again() {
    let desk = Desk::new(&["--nodes", "0"]);
    let line = confirm(&desk.json("create cm a"));
    desk.home
        .run(env!("CARGO_BIN_EXE_coracle"), "fault add --status 503 --resource configmaps --verb create --times 1");
    assert_eq!([(); 2].map(|()| desk.failure(&line)["state"].take()), ["uncertain"; 2]);
    assert_eq!(desk.code("get cm a"), "RESOURCE_NOT_FOUND");
}
