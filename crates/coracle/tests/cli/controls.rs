//! `coracle clock`, `fault` and `snapshot`.

use crate::{EXAMPLE, Home};

#[test]
fn faults_are_listed_as_the_flags_that_made_them() {
    let printed = Home::new().output_of(
        &[],
        "coracle fault add --verb list --resource no --status 403 --times 1
         coracle fault add --lag-watch 90s --namespace a
         coracle node add 1 2>&1 || :
         coracle fault list
         coracle fault clear 2
         coracle fault add --resource secretz --lose-reply 2>&1
         coracle fault clear",
    );
    let wanted = [
        "fault 1 added",
        "fault 2 added",
        "coracle: fault 1 of this test cluster refused the request",
        "ID     HITS     FAULT",
        "1      1        --verb list --resource nodes --times 1 --status 403",
        "2      0        --namespace a --lag-watch 1m30s",
        "fault 2 cleared",
        "Warning: the cluster has no resource \"secretz\" now",
        "fault 3 added",
        "fault 1 cleared",
        "fault 3 cleared",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), wanted);
}

#[test]
fn a_fault_picks_one_resource_or_all_of_a_group() {
    let printed = Home::new().output_of(
        &[],
        "coracle fault add --resource pods,nodes --status 500 2>&1 || :
         coracle fault add --resource '*.apps' --status 500 2>&1
         coracle fault add --resource '*/status' --user 'Ann Lee' --status 500 2>&1
         coracle fault add --resource '*' --status 403 2>&1
         coracle report 2>&1 | grep -o 'fault . of'
         coracle fault list
         coracle fault list -o json | grep -c hits
         coracle fault list --json | grep -c hits",
    );
    let wanted = [
        "coracle: a fault picks one resource: add a fault for each",
        "fault 1 added",
        "fault 2 added",
        "fault 3 added",
        "fault 3 of",
        "ID     HITS     FAULT",
        "1      0        --resource '*.apps' --status 500",
        "2      0        --resource '*/status' --user 'Ann Lee' --status 500",
        "3      1        --resource '*' --status 403",
        "3",
        "3",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), wanted);
}

#[test]
fn a_snapshot_is_not_saved_to_a_file_named_for_standard_output() {
    let home = Home::new();
    assert!(home.coracle("snapshot save -", "").2.contains("not to standard output") && !home.path("-").exists());
}

#[test]
fn up_has_controls_only_if_it_is_asked() {
    let home = Home::new();
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    let output = home.command(env!("CARGO_BIN_EXE_coracle")).args(["clock", "advance", "1h"]).output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("without --test-controls"));
}

#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn a_day_passes_and_is_saved_restored_and_started_from() {
    let home = Home::new();
    let first = home.output_of(
        &["--apply", EXAMPLE],
        "kubectl create cronjob hourly --image i --schedule @hourly >&2
         coracle clock advance 1d
         coracle snapshot save day >&2
         kubectl get pods -o name
         kubectl delete deployment,cronjob --all >&2
         head -c 2000 day > cut
         if coracle snapshot restore cut; then exit 1; fi
         coracle snapshot restore day >&2
         kubectl get pods -o name",
    );
    let (time, pods) = first.split_once('\n').unwrap();
    let again = home.output_of(&["--from-snapshot", "day"], "kubectl get pods -o name");
    assert!(time.ends_with("Z (24h ahead)"), "{time}");
    assert_eq!((again.matches("pod/hourly-").count(), again.matches("pod/web-").count()), (3, 3));
    assert_eq!(pods, again.repeat(2));
}

/// To a user who may not use its own routes, coracle looks like any other cluster.
#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn a_drain_is_rehearsed_on_a_copy_that_was_read_through_the_api() {
    let home = Home::new();
    let placed = "kubectl get pods -o custom-columns=UID:.metadata.uid,NODE:.spec.nodeName";
    let save = format!(
        "kubectl create secret generic key --from-literal a=hunter2 --save-config >&2
         kubectl annotate secret key example.com/value=hunter2 meta.helm.sh/release-name=shop >&2
         for group in '' .apps; do
           kubectl create clusterrole reader$group --verb list --resource \"*$group\" >&2
           kubectl create clusterrolebinding reader$group --clusterrole reader$group --serviceaccount default:default >&2
         done
         cp $KUBECONFIG reader
         kubectl --kubeconfig reader config set-credentials reader --token $(kubectl create token default) >&2
         kubectl --kubeconfig reader config set-context --current --user reader >&2
         coracle snapshot save copy --kubeconfig reader >said 2>&1
         {placed}"
    );
    let original = home.output_of(&["--apply", EXAMPLE], &save);
    let said = std::fs::read_to_string(home.path("said")).unwrap();
    assert!(said.contains("could not read jobs.batch") && said.contains("the values of 1 Secrets"), "{said}");
    let copy = home.run("gzip", "-dc copy");
    assert_eq!(["aHVudGVyMg", "hunter2", r#""shop""#].map(|text| copy.contains(text)), [false, false, true]);

    let rehearse = format!(
        "coracle clock advance 1h >&2
         {placed}
         kubectl drain node-1 node-2 >&2
         coracle clock advance 0 >&2
         kubectl get pods -o jsonpath={{.items[*].spec.nodeName}}"
    );
    assert_eq!(home.output_of(&["--from-snapshot", "copy"], &rehearse), original + "node-3 node-3 node-3");
}

#[test]
#[ignore = "needs upstream's control plane: run `cargo xtask e2e`"]
fn a_copy_of_an_upstream_cluster_with_a_thousand_pods_stands_still_and_drains_alike() {
    let home = Home::new();
    home.write("rehearsal.py", include_str!("rehearsal.py"));
    let pending = home.run("python3", concat!("rehearsal.py ", env!("CARGO_BIN_EXE_coracle")));
    assert_eq!(pending, "[('apart', 1), ('large', 1), ('pinned', 3), ('too-large', 1)]\n");
}
