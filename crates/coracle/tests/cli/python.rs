//! The official Python client against the binary.

use crate::Home;

#[test]
#[ignore = "needs the Python client: run `cargo xtask e2e`"]
fn the_python_client_lists_watches_and_patches() {
    let home = Home::new();
    home.write("client.py", include_str!("client.py"));
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    assert_eq!(
        home.run("python3", "client.py"),
        "3 nodes\nADDED {'a': '1'}\nMODIFIED {'a': '1', 'b': '2'}\nMODIFIED {'b': '2'}\nDELETED {'b': '2'}\n404\n"
    );
}
