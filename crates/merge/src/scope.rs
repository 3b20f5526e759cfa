/// The fields that a write through one endpoint can change, and so can come to own.
///
/// A path is spelled with dots, and `*` stands for any item of a list: `spec.containers.*.resources`.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    /// All but these, and what is under them.
    Except(&'static [&'static str]),
    /// Only these, and what is under them.
    Only(&'static [&'static str]),
}

impl Scope {
    pub const ALL: Self = Self::Except(&[]);
}

/// How far down a [`Scope`]'s paths a walk has come.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    scope: Scope,
    /// The start of the paths that still match, with its last dot.
    walked: &'static str,
}

impl Reach {
    pub(crate) const ALL: Self = Self::new(Scope::ALL);

    pub(crate) const fn new(scope: Scope) -> Self {
        Self { scope, walked: "" }
    }

    /// The reach under any item of a list, or `None` if that is out of scope.
    pub(crate) fn item(self) -> Option<Self> {
        self.field("*")
    }

    /// The reach under a field, or `None` if that is out of scope.
    #[inline]
    pub(crate) fn field(self, name: &str) -> Option<Self> {
        let (paths, listed, unlisted) = match self.scope {
            Scope::Except(paths) => (paths, None, Some(Self::ALL)),
            Scope::Only(paths) => (paths, Some(Self::ALL), None),
        };
        let mut reach = unlisted;
        for path in paths {
            match path.strip_prefix(self.walked).and_then(|rest| rest.strip_prefix(name)) {
                Some("") => return listed,
                Some(rest) if rest.starts_with('.') => {
                    reach = Some(Self { walked: &path[..=path.len() - rest.len()], ..self });
                }
                _ => {}
            }
        }
        reach
    }
}
