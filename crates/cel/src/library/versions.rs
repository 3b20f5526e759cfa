//! Semantic versions. They are compared with the methods that compare quantities.

use semver::Version;

use super::table::*;

const PART: &[Signature] = &[(&[SEMVER], INT)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("semver", &[(&[TEXT], SEMVER), (&[TEXT, BOOL], SEMVER)], Cost::Passes(1), to_version),
    global("isSemver", &[(&[TEXT], BOOL), (&[TEXT, BOOL], BOOL)], Cost::Passes(1), |call| {
        Ok(parse(call)?.is_ok().into())
    }),
    method("major", PART, Cost::Unit, |call| Ok(argument!(call, 0, Semver).major.cast_signed().into())),
    method("minor", PART, Cost::Unit, |call| Ok(argument!(call, 0, Semver).minor.cast_signed().into())),
    method("patch", PART, Cost::Unit, |call| Ok(argument!(call, 0, Semver).patch.cast_signed().into())),
];

fn to_version(call: &Call<'_>) -> Outcome {
    parse(call)?.map(|version| Val::Semver(version.into())).map_err(|flaw| failed!("invalid semantic version: {flaw}"))
}

fn parse(call: &Call<'_>) -> Outcome<Result<Version, semver::Error>> {
    let text = call.text(0)?;
    let is_lenient = call.args.len() > 1 && *argument!(call, 1, Bool);
    Ok(if is_lenient { normalized(text).parse() } else { text.parse() })
}

/// Without a leading `v` or leading zeros, and with a zero for each number that is left out.
fn normalized(text: &str) -> String {
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let [major, minor, patch] = [(); 3].map(|()| {
        let mut part = parts.next().unwrap_or("0");
        while let Some(rest) = part.strip_prefix('0').filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit())) {
            part = rest;
        }
        part
    });
    format!("{major}.{minor}.{patch}")
}
