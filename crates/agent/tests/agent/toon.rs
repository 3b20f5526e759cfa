use coracle_agent::answer::toon::encode;

#[track_caller]
fn check(json: &str, expected: &str) {
    assert_eq!(encode(&serde_json::from_str(json).unwrap()), expected);
}

#[test]
fn text_is_quoted_only_if_it_could_be_read_as_something_else() {
    check(r#"["web-0","two words","10.0.0.1","1Gi","é"]"#, "[5]: web-0,two words,10.0.0.1,1Gi,é");
    check(
        r##"["","80","+1e3","true"," a","-a","#a","a:1","a,b","[a]"]"##,
        r##"[10]: "","80","+1e3","true"," a","-a","#a","a:1","a,b","[a]""##,
    );
    check(
        r#"{"a/b":"x\n\"y\"\u0001","c.d":-0.0,"e":1.50,"f":null}"#,
        "\"a/b\": \"x\\n\\\"y\\\"\\u0001\"\nc.d: 0\ne: 1.5\nf: null",
    );
}

#[test]
fn rows_that_are_alike_share_a_header() {
    check(
        r#"{"pods":[{"name":"a","use":{"cpu":1}},{"use":{"cpu":2},"name":"b"}]}"#,
        "pods[2]{name,use{cpu}}:\n  a,1\n  b,2",
    );
    check(r#"{"n":1,"of":{"low":{"cpu":1},"high":{"cpu":2}}}"#, "n: 1\nof[2:]{cpu}:\n  low: 1\n  high: 2");
}

#[test]
fn other_lists_have_an_item_on_each_line() {
    check(
        r#"{"all":[{"ports":[{"n":80}],"env":[]},{},[1,2],[],"x"],"none":{}}"#,
        "all[5]:\n  - ports[1]{n}:\n      80\n    env: []\n  -\n  - [2]: 1,2\n  - [0]:\n  - x\nnone:",
    );
}
