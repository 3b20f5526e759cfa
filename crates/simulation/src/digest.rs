use ring::digest::{SHA256, digest};

/// Sixty-four hexadecimal digits that follow from `parts`, so that an identifier comes out the same after a restart.
pub(crate) fn digest_of(parts: &[&str]) -> String {
    let digest = digest(&SHA256, parts.join("/").as_bytes());
    digest.as_ref().as_chunks().0.iter().map(|half| format!("{:032x}", u128::from_be_bytes(*half))).collect()
}
