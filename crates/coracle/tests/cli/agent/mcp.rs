//! The MCP server, against the official Python client.

use super::*;

#[test]
#[ignore = "needs the MCP client for Python: run `cargo xtask e2e`"]
fn the_official_client_reads_plans_and_asks_its_user() {
    let desk = Desk::new(&[]);
    desk.home.write("mcp_client.py", include_str!("mcp_client.py"));
    let said = desk.home.run("python3", &format!("mcp_client.py {}", env!("CARGO_BIN_EXE_coracle")));
    assert_eq!(said, "read-only\nwrites legacy\nwrites auto\nhttp\n");
}
