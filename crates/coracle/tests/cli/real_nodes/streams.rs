//! What the API passes on to a kubelet or a pod.

use super::lab::Lab;
use super::pod;
use crate::Running;

pub(super) fn check(lab: &Lab) {
    let shell = pod("name: shell", "nodeName: n2", "stdin: true, command: [sh]");
    let once = "volumeMounts: [{name: v, mountPath: /v}], command: [sh, -c, 'mkdir /v/ran && exec seq 5; sleep 1000']";
    lab.apply(&(shell + &pod("name: twice", "nodeName: n2, volumes: [{name: v, emptyDir: {}}]", once)));
    check_logs(lab);
    check_proxies(lab);
    lab.kubectl("wait pod/shell --for condition=Ready --timeout 2m");
    check_sessions(lab, true);
    check_sessions(lab, false);

    lab.kubectl("debug client-n2 --profile general --image localhost/busybox:1 --target main -c helper -- ps");
    lab.until("kubectl logs client-n2 -c helper", "sleep 1000000");
}

fn check_logs(lab: &Lab) {
    let mut log = Running::start(&mut lab.command("exec kubectl logs -f client-n2"));
    for word in ["first", "second"] {
        lab.kubectl(&format!("exec client-n2 -- sh -c 'echo {word} >/proc/1/fd/1'"));
        log.after(word);
    }
    lab.until("kubectl logs twice", "File exists");
    assert_eq!(lab.until("kubectl logs twice --previous --tail 2", "5\n"), "4\n5\n");
}

fn check_proxies(lab: &Lab) {
    let web = lab.kubectl("get pods -l app=web --field-selector spec.nodeName=n2 -o jsonpath={..metadata.name}");
    for (path, expected) in [
        (format!("namespaces/default/pods/{web}:8080/proxy/").as_str(), "web on n2"),
        ("namespaces/default/services/web:http/proxy/index.html", "web on n"),
        ("nodes/n1/proxy/healthz", "ok"),
        ("nodes/n2/proxy/pods", "client-n2"),
        ("nodes/n2:10256/proxy/healthz", "nodeEligible"),
    ] {
        assert!(lab.kubectl(&format!("get --raw /api/v1/{path}")).contains(expected), "{path}");
    }
}

/// Without WebSockets, kubectl speaks SPDY.
fn check_sessions(lab: &Lab, by_websocket: bool) {
    let choice = format!(
        "export KUBECTL_REMOTE_COMMAND_WEBSOCKETS={by_websocket} KUBECTL_PORT_FORWARD_WEBSOCKETS={by_websocket}"
    );
    let run = |line: &str| lab.outside(&format!("{choice}; {line}"));
    let start = |line: &str| Running::start(&mut lab.command(&format!("{choice}; {line}")));

    assert_eq!(run("kubectl exec shell -- sh -c 'exit 7' || echo $?"), "7");
    run("head -c 8M /dev/urandom >large; kubectl exec -i shell -- cat <large | cmp - large");
    run("kubectl cp image.tar shell:/tmp/copy; kubectl cp shell:/tmp/copy back.tar; cmp image.tar back.tar");

    let in_terminal =
        "stty rows 33 cols 99; kubectl exec -it shell -- sh -c 'until stty size | grep 99; do :; done; exit 5'";
    let shown = run(&format!("mkfifo keys; script -qec \"{in_terminal}\" /dev/null <>keys || echo status $?; rm keys"));
    assert!(shown.contains("33 99") && shown.ends_with("status 5"), "{shown}");

    start("exec kubectl attach -i shell < <(while echo 'echo sum $((1 + 1))'; do sleep 1; done)").after("sum 2");

    let mut forward = start("exec kubectl port-forward service/web 8001:80");
    forward.after("Forwarding from");
    assert!(run("timeout 20 busybox wget -qO- 127.0.0.1:8001").starts_with("web on n"));
}
