//! `coracle agent` in real containers.

use super::lab::{CORACLE, Lab};

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn the_agent_runs_attaches_copies_and_forwards() {
    let Some(lab) = Lab::with_cluster("") else { return };
    lab.home.write("sessions.sh", include_str!("sessions.sh"));
    assert_eq!(lab.outside(&format!("bash sessions.sh {CORACLE}")), "passed");
}
