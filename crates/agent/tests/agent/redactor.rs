use coracle_agent::redact::{Redactor, is_credential, without_controls};

/// With each mark as `#`.
fn masked(redactor: &Redactor, text: &str) -> String {
    regex::Regex::new("<redacted [0-9]+B [0-9a-f]{6}>").unwrap().replace_all(&redactor.text(text), "#").into_owned()
}

#[test]
fn a_name_that_only_tells_of_a_credential_is_none() {
    "DB_PASS MYSQL_PWD dbPw SENTRY_DSN Set-Cookie credentials Authorization sig clientSecret PGPASSWORD accessKey tls.key client-key-data --api-key TOKEN_2 \
     PGPASS DB_PASS_PROD MINIO_SECRETKEY API_KEYS VAULT_SECRET_ID dbCreds"
        .split(' ')
        .for_each(|name| assert!(is_credential(name), "{name}"));
    "secretName topologyKey key TOKEN_FILE secrets bypass author --password-file"
        .split(' ')
        .for_each(|name| assert!(!is_credential(name), "{name}"));
}

#[test]
fn only_the_credential_is_hidden() {
    let redactor = Redactor::with_key(b"key");
    redactor.learn(b"learned value");
    redactor.learn(b"postgres://a:part-of-url@db");
    for (text, expected) in [
        ("at redis://:p@ss@cache:6379/0", "at redis://:#@cache:6379/0"),
        (r#"{"user":"a","token":"b\"c","n":1}"#, r##"{"user":"a","token":"#","n":1}"##),
        ("at amqp://a:b/c+d@queue/e", "at amqp://a:#@queue/e"),
        ("open app:p@ss@tcp(db:3306)/shop", "open app:#@tcp(db:3306)/shop"),
        ("<user>a</user><Password>b c</Password>", "<user>a</user><Password>#</Password>"),
        ("port 1\nrequirepass b", "port 1\nrequirepass #"),
        (r#"{"password"=>"b", "n"=>1}"#, r##"{"password"=>"#", "n"=>1}"##),
        ("https://hooks.slack.com/services/T1/B2/c3", "https://hooks.slack.com/services/#"),
        ("denied with part-of-url", "denied with #"),
        (
            "passwords:\n- a\n- b\nauth:\n  enabled: true\ntoken:\n  c\nd: e",
            "passwords:\n#\n\nauth:\n  enabled: true\ntoken:\n  #\nd: e",
        ),
        (
            "data:\n  a: b\nkind: Secret\n---\nkind: ConfigMap\ndata:\n  a: b",
            "data:\n  #\nkind: Secret\n---\nkind: ConfigMap\ndata:\n  a: b",
        ),
        ("- kind: Secret\n  stringData: {a: b}\n  type: c", "- kind: Secret\n  stringData: #\n  type: c"),
        (r#"got {"kind":"Secret","data":{"a":"}"},"type":"b"}"#, r#"got {"kind":"Secret","data":#,"type":"b"}"#),
        ("a=1 password=b c=2", "a=1 password=# c=2"),
        ("db:\n  password: |\n    a\n    b\n  host: c", "db:\n  password: #\n\n\n  host: c"),
        ("a learned\x1b[0m value.", "a #."),
        ("QUJD\n-----END PRIVATE KEY-----\nafter", "#\n\nafter"),
        ("password=<redacted and more", "password=#"),
    ] {
        assert_eq!(masked(&redactor, text), expected);
    }
    for text in [
        r#"secret "db" not found"#,
        "https://a.test:8080/b@c",
        "Basic authentication failed",
        "run --password=$(PASSWORD)",
    ] {
        assert_eq!(redactor.text(text), text);
    }
}

#[test]
fn any_text_keeps_its_lines_and_loses_its_controls() {
    let pieces = [
        "password",
        "name",
        "value",
        "--token",
        "kind: Secret\n",
        "\"kind\":\"Secret\"",
        "data",
        "{",
        "-",
        ":",
        "=",
        " ",
        "\"",
        "\\",
        "'",
        "\n",
        "\r",
        "|",
        "é",
        "\x1b",
        "[",
        "]",
        "\u{9b}",
        "Bearer ",
        "://",
        "@",
        "abcdefgh",
        "<redacted 1B 000000>",
        "<redacted ",
        "-----BEGIN PRIVATE KEY-----",
    ];
    let (redactor, mut random) = (Redactor::with_key(b"key"), fastrand::Rng::with_seed(1));
    redactor.learn(b"abcdefgh");
    for _ in 0..5000 {
        let text = String::from_iter((0..random.usize(..12)).filter_map(|_| random.choice(pieces)));
        let shown = redactor.text(&text);
        assert_eq!(shown.matches('\n').count(), text.matches('\n').count(), "{text:?}");
        assert!(!shown.contains("abcdefgh") && without_controls(&shown) == shown, "{text:?} gave {shown:?}");
    }
}
