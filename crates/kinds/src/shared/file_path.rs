//! The grammars of paths on a node or inside a volume.

use coracle_object::names::{Flaw, ensure};

pub(crate) fn without_backsteps(path: &str) -> Result<(), Flaw> {
    ensure(path.split('/').all(|step| step != ".."), "must not contain '..'")
}

/// A path that stays under the folder it starts from.
pub(crate) fn descending(path: &str) -> Result<(), Flaw> {
    ensure(!path.starts_with('/'), "must be a relative path")?;
    without_backsteps(path)
}

/// A file that the kubelet writes into a volume, where names such as `..data` are its own.
pub(crate) fn projected(path: &str) -> Result<(), Flaw> {
    descending(path)?;
    ensure(!path.starts_with(".."), "must not start with '..'")
}

/// Whether `path` leads to `/`, as `/a/..` does.
pub(crate) fn is_root(path: &str) -> bool {
    let descend = |depth: usize, step| match step {
        "" | "." => depth,
        ".." => depth.saturating_sub(1),
        _ => depth + 1,
    };
    path.starts_with('/') && path.split('/').fold(0, descend) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_grammar_is_stricter_than_the_last() {
        for (path, passed) in [("a/../b", 0), ("/a", 1), ("..a", 2), ("a/..b", 3), ("", 3)] {
            let grammars = [without_backsteps, descending, projected];
            assert_eq!(grammars.iter().filter(|grammar| grammar(path).is_ok()).count(), passed, "{path}");
        }
    }

    #[test]
    fn the_root_has_many_spellings() {
        assert_eq!(["/", "//.", "/../a/..", "/a", "", "."].map(is_root), [true, true, true, false, false, false]);
    }
}
