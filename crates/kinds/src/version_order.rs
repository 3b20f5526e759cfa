//! Which of two API versions is to be preferred.

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Alpha,
    Beta,
    Stable,
}

/// `v2beta1` is `(Beta, 2, 1)`. A name of any other form ranks below them all.
pub fn maturity(version: &str) -> Option<(Stage, u64, u64)> {
    let numbers = version.strip_prefix('v')?;
    let (stage, (major, minor)) = match (numbers.split_once("alpha"), numbers.split_once("beta")) {
        (Some(parts), _) => (Stage::Alpha, parts),
        (_, Some(parts)) => (Stage::Beta, parts),
        _ => (Stage::Stable, (numbers, "0")),
    };
    Some((stage, major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn stable_versions_come_before_newer_ones_that_are_not() {
        let want = ["v10", "v2", "v1", "v11beta2", "v3beta10", "v3beta2", "v12alpha1", "v1alpha2", "foo1", "v1beta"];
        let mut versions = want;
        versions.reverse();
        versions.sort_by_key(|version| (Reverse(maturity(version)), *version));
        assert_eq!(versions, want);
    }
}
