use std::collections::BTreeMap;

use coracle_object::{Text, url};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::table::*;
use crate::value::Entries;

const URL: Sig = Sig::Is(Kind::Url);
const PART: &[Signature] = &[(&[URL], TEXT)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("url", &[(&[TEXT], URL)], Cost::Copy, to_url),
    global("isURL", &[(&[TEXT], BOOL)], Cost::Unit, |call| Ok(url::Url::of_request(call.text(0)?).is_some().into())),
    method("getScheme", PART, Cost::Unit, |call| call.write(&parts(call)?.scheme.to_ascii_lowercase())),
    method("getHost", PART, Cost::Unit, |call| call.write(parts(call)?.host)),
    method("getHostname", PART, Cost::Unit, |call| call.write(name_and_port(parts(call)?.host).0)),
    method("getPort", PART, Cost::Unit, |call| call.write(name_and_port(parts(call)?.host).1)),
    method("getEscapedPath", PART, Cost::Unit, |call| call.write(&escaped_path(parts(call)?))),
    method("getQuery", &[(&[URL], Sig::Map(&TEXT, &TEXTS))], Cost::Unit, query),
];

/// Text that is known to be an absolute URL or an absolute path.
#[derive(PartialEq)]
pub(crate) struct Url(Text);

impl Url {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

fn to_url(call: &Call<'_>) -> Outcome {
    let text = argument!(call, 0, Text);
    match url::Url::of_request(text).and(url::Url::parse(text)) {
        Some(_) => Ok(Val::Url(Url(text.clone()).into())),
        None => Err(failed!("URL parse error during conversion from string: \"{text:.200}\"")),
    }
}

fn parts<'a>(call: &Call<'a>) -> Outcome<url::Url<'a>> {
    Ok(url::Url::parse(&argument!(call, 0, Url).0).unwrap_or_default())
}

fn name_and_port(host: &str) -> (&str, &str) {
    let (name, port) = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""));
    (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
}

/// The path as it was written, if nothing in it needs escaping. What follows the scheme in `mailto:a` is no path.
fn escaped_path(url::Url { scheme, path, .. }: url::Url<'_>) -> String {
    const PLAIN: &[u8] = b"-_.~$&+,/:;=@";
    const ESCAPED: &AsciiSet = &{
        let (mut escaped, mut index) = (NON_ALPHANUMERIC.add(b' '), 0);
        while index < PLAIN.len() {
            (escaped, index) = (escaped.remove(PLAIN[index]), index + 1);
        }
        escaped
    };
    if !scheme.is_empty() && !path.starts_with('/') {
        String::new()
    } else if path
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || PLAIN.contains(&byte) || b"!'()*[]%".contains(&byte))
    {
        path.into()
    } else {
        percent_encode(&percent_decode_str(path).collect::<Vec<u8>>(), ESCAPED).to_string()
    }
}

fn query(call: &Call<'_>) -> Outcome {
    let mut values = BTreeMap::<_, Vec<Val>>::new();
    // Go drops a pair that has a semicolon or a bad escape.
    for pair in parts(call)?.query.split('&').filter(|pair| !pair.contains(';') && url::has_good_escapes(pair)) {
        for (key, value) in form_urlencoded::parse(pair.as_bytes()) {
            values.entry(key).or_default().push(call.write(&value)?);
        }
    }
    let mut entries = Entries::default();
    for (key, values) in values {
        entries.insert(key.as_ref().into(), values.into(), call.meter)?;
    }
    Ok(entries.into())
}
