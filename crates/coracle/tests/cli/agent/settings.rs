//! Profiles, kubeconfigs and set-up.

use super::*;

const PROFILES: &str = ".config/coracle-agent/profiles.yaml";

#[test]
fn flags_and_the_environment_can_only_narrow_a_profile() {
    let mut desk = Desk::new(&[]);
    let profiles = "\u{feff}defaultProfile: shop\r\nprofiles:\r\n  \
        shop: {allow: [write], namespaces: [default], kinds: [configmaps, nodes, deployments.apps]}\r\n  \
        pinned: {context: coracle}\r\n";
    desk.write_private(PROFILES, profiles, 0o600);
    assert_eq!(desk.json("auth status")["mode"], "write");
    desk.change("create cm a");
    assert_eq!(desk.json("get nodes --count")["nodes"], 3);
    for line in [
        "delete cm a --allow delete,write",
        "get cm -A",
        "get cm -n kube-system",
        "get secrets",
        "raw /api/v1/configmaps",
        "cordon node-1",
    ] {
        assert_eq!(desk.code(line), "CAPABILITY_UNAVAILABLE", "{line}");
    }
    assert_eq!(desk.code("--profile pinned --kubeconfig config get pods"), "CAPABILITY_UNAVAILABLE");
    assert_eq!(
        ["--read-only", "--allow delete", "--profile pinned"].map(|flag| desk.code(&format!("create cm b {flag}"))),
        ["READ_ONLY"; 3]
    );
    assert_eq!(desk.code("--profile other get pods"), "PROFILE_NOT_FOUND");
    desk.grants = Some("exec");
    assert_eq!(desk.code("create cm b"), "READ_ONLY");
    desk.grants = Some("everything");
    assert_eq!(desk.code("get pods"), "CONFIG_INVALID");
    desk.grants = None;
    for (text, mode, phrases) in [
        (profiles, 0o666, ["CONFIG_INSECURE", "chmod"]),
        ("profiles: {a: {}, b: {}}", 0o600, ["PROFILE_AMBIGUOUS", "--profile"]),
        ("profiles: {a: {namespace: [b]}}", 0o600, ["CONFIG_INVALID", "unknown field `namespace`"]),
    ] {
        desk.write_private(PROFILES, text, mode);
        assert_says(desk.failure("get pods"), &phrases);
    }
}

#[test]
fn a_new_profile_logs_in_as_an_account_that_rbac_holds_to_its_grants() {
    let mut desk = Desk::new(&[]);
    assert_says(desk.failure("profile add shop --duration 366d"), &["at most 365d"]);
    assert_says(&desk.change("profile add shop --grant write")["risks"], &["with the grants: write"]);
    desk.grants = None;
    assert_eq!(desk.json("auth whoami")["user"], "system:serviceaccount:default:coracle-agent-shop");
    desk.change("create deploy web --image a");
    desk.change("scale deploy/web --replicas 2");
    for question in ["delete pods", "get secrets", "create rolebindings", "list pods -n kube-system"] {
        assert_eq!(desk.json(&format!("auth can-i {question}"))["allowed"], false, "{question}");
    }
    assert_says(desk.text(""), &["deployments:", "unchecked:"]);
    let widen = "profile add wide --same-login --grant delete";
    assert_eq!(desk.code(widen), "LOCAL_TERMINAL_REQUIRED");
    assert_says(desk.at_terminal(widen, ""), &["added: wide"]);
    assert_eq!(desk.json("profile list")["default"], "shop");
}

#[test]
fn a_bad_login_is_named_and_not_quoted() {
    let desk = Desk::new(&["--nodes", "0"]);
    let plugin = |script: &str| json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}});
    let leaky = r#"echo '{"status": {"token": "hidden-value"}}'; echo 'log in again, hidden-value' >&2; exit 1"#;
    for (user, phrases) in [
        (json!({"token": "hidden-value"}), ["AUTH_REQUIRED", "401"]),
        (json!({"token": ["hidden-value"]}), ["CONFIG_INVALID", "cannot be parsed"]),
        (plugin(leaky), ["AUTH_HELPER_UNAVAILABLE", "log in again"]),
        (plugin("echo hidden-value"), ["AUTH_HELPER_UNAVAILABLE", "no ExecCredential"]),
    ] {
        desk.write_login("other", user);
        for line in ["get pods", "doctor"] {
            let answer = desk.failure(&format!("--kubeconfig other {line}")).to_string();
            assert_says(&answer, &phrases[..if line == "doctor" { 1 } else { 2 }]);
            assert!(!answer.contains("hidden-value"), "{answer}");
        }
    }
    assert_eq!(desk.code("--kubeconfig absent get pods"), "CONFIG_NOT_FOUND");
}

#[test]
fn choosing_a_context_leaves_the_kubeconfig_alone() {
    let desk = Desk::new(&["--nodes", "0"]);
    let second = "contexts:\n- {name: system, context: {cluster: coracle, user: coracle, namespace: kube-system}}";
    let config = std::fs::read_to_string(desk.home.path("config")).unwrap().replace("contexts:", second);
    desk.home.write("config", &config);
    assert_eq!(desk.code("use-context absent"), "CONFIG_INVALID");
    desk.text("use-context system");
    assert_eq!([&desk.json("contexts")["current"], &desk.json("")["namespace"]], ["system", "kube-system"]);
    desk.text("use-context");
    assert_eq!(desk.json("")["namespace"], "default");
    assert_eq!(std::fs::read_to_string(desk.home.path("config")).unwrap(), config);
}

#[test]
fn setup_adds_once_repairs_and_removes_and_keeps_what_was_there() {
    let desk = Desk::new(&["--nodes", "0"]);
    let content = |name: &str| std::fs::read_to_string(desk.home.path(name)).unwrap();
    let theirs =
        r#"{"z":1,"hooks":{"SessionStart":[{"matcher":"a","hooks":[{"type":"command","command":"date"}]}]},"a":[]}"#;
    for (part, file) in [("hooks", ".claude/settings.json"), ("mcp", ".claude.json")] {
        desk.home.write(file, format!("\u{feff}{theirs}\r\n"));
        assert_eq!([(); 2].map(|()| desk.json(&format!("setup {part}"))["changed"].take()), [true, false]);
        let installed = content(file);
        desk.home.write(file, installed.replace(env!("CARGO_BIN_EXE_coracle"), "/moved"));
        desk.text(&format!("setup {part}"));
        assert_eq!(content(file), installed);
        let settings: Value = serde_json::from_str(&installed).unwrap();
        match settings["hooks"]["SessionStart"][1]["hooks"][0]["command"].as_str() {
            Some(hook) => assert_says(
                String::from_utf8(desk.home.command("sh").args(["-c", hook]).output().unwrap().stdout).unwrap(),
                &["mode: read-only"],
            ),
            None => assert_eq!(settings["mcpServers"]["coracle-agent"]["args"], json!(["agent", "mcp"])),
        }
        desk.text(&format!("setup {part} --remove"));
        assert_eq!(content(file).replace([' ', '\n'], ""), theirs);
        desk.home.write(file, "{broken");
        assert_eq!((desk.code(&format!("setup {part}")), content(file)), ("CONFIG_INVALID".into(), "{broken".into()));
    }
    desk.text("setup skill");
    assert_says(
        content(".claude/skills/coracle-agent/SKILL.md"),
        &["name: coracle-agent", "`diagnose -A`: Find what is wrong"],
    );
    desk.text("setup skill --remove");
    assert!(!desk.home.path(".claude/skills/coracle-agent/SKILL.md").exists());
    assert_says(desk.text("help scale"), &["--replicas", "Examples:"]);
}
