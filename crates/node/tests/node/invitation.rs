use coracle_node::{Pin, Server, Token};

#[test]
fn a_server_is_an_https_address_and_nothing_more() {
    for (text, want) in [
        ("https://192.0.2.1:6443", Some("https://192.0.2.1:6443")),
        ("https://api.example/", Some("https://api.example")),
        ("https://[::1]:6443", Some("https://[::1]:6443")),
        ("http://192.0.2.1:6443", None),
        ("192.0.2.1:6443", None),
        ("https://", None),
        ("https://me@api.example", None),
        ("https://api.example/api", None),
        ("https://api.example;reboot", None),
    ] {
        assert_eq!(text.parse::<Server>().ok().map(|it| it.to_string()).as_deref(), want, "{text}");
    }
}

#[test]
fn a_token_or_pin_that_was_cut_short_is_refused() {
    let (token, pin) = ("abcdef.0123456789abcdef", format!("sha256:{}", "Ab".repeat(32)));
    assert_eq!(token.parse::<Token>().unwrap().to_string(), token);
    assert_eq!(pin.parse::<Pin>().unwrap().to_string(), pin.to_lowercase());
    assert!((0..token.len()).all(|length| token[..length].parse::<Token>().is_err()));
    assert!((0..pin.len()).all(|length| pin[..length].parse::<Pin>().is_err()));
}
