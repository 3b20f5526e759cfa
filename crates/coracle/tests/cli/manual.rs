//! Completions and manual pages.

use crate::Home;

#[test]
fn bash_completes_a_command_and_the_agents_flags() {
    let home = Home::new();
    home.write("completion", home.coracle("completion bash", "").1);
    let complete = |typed: &str| {
        let call = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _coracle coracle ${COMP_WORDS[COMP_CWORD]} x";
        home.write("try", format!(". ./completion; COMP_WORDS=({typed}); {call}; echo ${{COMPREPLY[*]}}"));
        home.run("bash", "try")
    };
    assert_eq!(complete("coracle sna"), "snapshot\n");
    assert_eq!(complete("coracle cl"), "clock\n");
    assert_eq!(complete("coracle agent confirm --dig"), "--digest\n");
}

#[test]
fn each_command_that_is_not_hidden_has_a_page() {
    let home = Home::new();
    assert_eq!(home.coracle("manual man", "").0, 0);
    let page = |name: &str| std::fs::read_to_string(home.path(&format!("man/{name}.1")));
    assert!(page("coracle-up").unwrap().contains(r"\-\-data\-dir"));
    assert!(page("coracle-agent-confirm").unwrap().contains(r"\-\-digest"));
    assert!(page("coracle-clean-up-after-run").is_err());
}
