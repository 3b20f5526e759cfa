//! References to container images: `[registry/]path[:tag][@digest]`.

use coracle_object::names::is_word;

const MAX_PATH_BYTES: usize = 255;

/// Whether the reference is well formed, and its tag is `latest` or it has neither a tag nor a digest.
pub(super) fn follows_latest(image: &str) -> bool {
    let (tagged, digest) = image.split_once('@').map_or((image, None), |(tagged, digest)| (tagged, Some(digest)));
    match tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((name, tag)) => tag == "latest" && digest.is_none_or(is_digest) && is_name(name),
        // 64 hex digits are an image's ID.
        None => digest.is_none() && !is_hex(image, 64) && is_name(image),
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_digest(text: &str) -> bool {
    let algorithms = [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)];
    algorithms.iter().any(|(name, length)| text.strip_prefix(name).is_some_and(|digits| is_hex(digits, *length)))
}

fn is_name(name: &str) -> bool {
    let (registry, path) = name.split_once('/').filter(|(first, _)| is_registry(first)).unwrap_or(("docker.io", name));
    let is_official = matches!(registry, "docker.io" | "index.docker.io") && !path.contains('/');
    let implied = if is_official { "library/" } else { "" };
    implied.len() + path.len() <= MAX_PATH_BYTES && path.split('/').all(is_path_component)
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|digit| digit.is_ascii_digit());
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => !address.is_empty() && address.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b':'),
        None => host.split('.').all(|label| is_word(label, u8::is_ascii_alphanumeric, b"-")),
    };
    is_host && (text == "localhost" || text.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase()))
}

fn is_path_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_reference_follows_latest() {
        let (id, long) = ("0a".repeat(32), "x".repeat(248));
        let (pinned, pinned_latest) = (format!("a@sha256:{id}"), format!("a:latest@sha256:{id}"));
        let elsewhere = format!("quay.io/{long}");
        for image in ["a", "a:latest", "a__b/c--d.e", "a.b:5000/c", "[::1]:5/a", "Hub/a", &pinned_latest, &elsewhere] {
            assert!(follows_latest(image), "{image}");
        }
        for image in
            ["", " a", "A", "a:1", "a:", "a/", "a..b", "a___b", "a:b/c", "a:latest@sha256:0", &id, &long, &pinned]
        {
            assert!(!follows_latest(image), "{image}");
        }
    }
}
