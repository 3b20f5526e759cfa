use coracle_object::{Oddities, Value, yaml};

use crate::{Authentication, Configuration};

const ISSUER: &str = "issuer: {url: 'https://i', audiences: [app]}";
const BY_SUBJECT: &str = "username: {claim: sub, prefix: 'i:'}";

fn parsed(fields: &str) -> Value {
    yaml::parse(format!("{{{fields}}}").as_bytes(), &mut Oddities::default()).unwrap()
}

fn compile(fields: &str) -> Result<Authentication, String> {
    let file = parsed(&format!("apiVersion: apiserver.config.k8s.io/v1, kind: AuthenticationConfiguration, {fields}"));
    serde_json::from_value::<Configuration>(serde_json::to_value(file).unwrap()).unwrap().compile()
}

/// The user in one line, or why there is none. The time is 1000.
fn identify(mappings: &str, rules: &str, claims: &str) -> String {
    let issuers = compile(&format!("jwt: [{{{ISSUER}, claimMappings: {{{mappings}}}, {rules}}}]")).unwrap().issuers;
    let identified = issuers[0].identify(&parsed(&format!("aud: app, exp: 2000, sub: ann, {claims}")), 1000);
    identified
        .map_or_else(|why| why, |(user, _)| format!("{} {} {:?} {:?}", user.name, user.uid, user.groups, user.extra))
}

#[test]
fn a_token_counts_only_within_its_time_and_for_its_audience() {
    for (claims, want) in [
        ("aud: [other, app], nbf: 1300, exp: 1001.5", "i:ann"),
        ("exp: 1000", "expired"),
        ("exp: null", "expired"),
        ("nbf: 1301", "not valid yet"),
        ("aud: other", "audience"),
        ("aud: null", "audience"),
        ("sub: ''", "username"),
        ("sub: 7", "username"),
    ] {
        assert!(identify(BY_SUBJECT, "", claims).contains(want), "{claims}");
    }
}

#[test]
fn claims_become_a_user_by_name_or_by_expression() {
    let by_name = "username: {claim: email, prefix: ''}, groups: {claim: teams, prefix: 'i:'}, uid: {claim: sub}";
    let computed = r#"username: {expression: "claims.sub + '!'"}, groups: {expression: "claims.team__dash__list.split(',')"},
        extra: [{key: a.io/n, valueExpression: "string(claims.count / 2.0)"}, {key: a.io/none, valueExpression: "''"}]"#;
    for (mappings, claims, want) in [
        (by_name, "email: a@b, teams: x", r#"a@b ann ["i:x", "system:authenticated"] {}"#),
        (by_name, "email: a@b, email_verified: true, jti: j", r#"credential-id": ["JTI=j"]"#),
        (by_name, "email: a@b, email_verified: 'true'", "not verified"),
        (by_name, "email: a@b, teams: [1]", "list of strings"),
        (by_name, "email: a@b, _claim_names: {teams: elsewhere}", "distributed"),
        (computed, "team-list: 'x,,z', count: 3", r#"ann!  ["x", "z", "system:authenticated"] {"a.io/n": ["1.5"]}"#),
        (computed, "count: 3", "no such key"),
    ] {
        let got = identify(mappings, "", claims);
        assert!(got.contains(want), "{claims}: {got}");
    }
}

#[test]
fn every_rule_must_be_met() {
    let rules = r#"claimValidationRules: [{claim: hd, requiredValue: a.io}, {expression: 'claims.exp - claims.iat <= 3600.0', message: long}],
        userValidationRules: [{expression: "user.groups.all(group, !group.startsWith('system:'))", message: reserved}]"#;
    for (claims, want) in [
        ("hd: a.io, iat: 0", "i:ann"),
        ("hd: b.io, iat: 0", "required value"),
        ("hd: a.io, iat: -2000", "long"),
        ("hd: a.io", "no such key"),
        ("hd: a.io, iat: 0, groups: ['system:masters']", "reserved"),
    ] {
        let got = identify(&format!("{BY_SUBJECT}, groups: {{claim: groups, prefix: ''}}"), rules, claims);
        assert!(got.contains(want), "{claims}: {got}");
    }
}

#[test]
fn a_fault_in_the_file_is_named_by_its_path() {
    let good = format!("{ISSUER}, claimMappings: {{{BY_SUBJECT}}}");
    for (change, want) in [
        ("issuer: {url: 'http://i', audiences: [a]}", "jwt[0].issuer.url"),
        ("issuer: {url: 'https://i'}", "jwt[0].issuer.audiences"),
        ("issuer: {url: 'https://i', audiences: [a, b]}", "jwt[0].issuer.audienceMatchPolicy"),
        ("issuer: {url: 'https://i', audiences: [a], certificateAuthority: x}", "jwt[0].issuer.certificateAuthority"),
        ("claimMappings: {}", "jwt[0].claimMappings.username:"),
        ("claimMappings: {username: {claim: sub}}", "jwt[0].claimMappings.username.prefix"),
        ("claimMappings: {username: {expression: 'string(claims.email)'}}", "jwt[0].claimMappings.username.expression"),
        (
            "claimMappings: {extra: [{key: a.k8s.io/b, valueExpression: 'claims.a'}]}",
            "jwt[0].claimMappings.extra[0].key",
        ),
        ("claimValidationRules: [{expression: claims.a}]", "jwt[0].claimValidationRules[0].expression"),
        ("userValidationRules: [{expression: 'user.typo == 1'}]", "jwt[0].userValidationRules[0].expression"),
    ] {
        let flaw = compile(&format!("jwt: [{{{good}, {change}}}]")).err().unwrap();
        assert!(flaw.starts_with(want), "{flaw}");
    }
    assert!(compile(&format!("jwt: [{{{good}}}, {{{good}}}]")).err().unwrap().contains("twice"));
    assert!(compile("anonymous: {conditions: [{path: /}]}").err().unwrap().starts_with("anonymous.conditions"));
    let checked = "claimMappings: {username: {expression: claims.email}}, \
        claimValidationRules: [{expression: 'claims.?email_verified.orValue(true) == true'}]";
    assert!(compile(&format!("jwt: [{{{ISSUER}, {checked}}}]")).is_ok());
}
