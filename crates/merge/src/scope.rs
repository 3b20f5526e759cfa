/// The fields that a write through one endpoint can change, and so can come to own.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    /// All but these, and what is under them. A path is spelled with dots, and leads through no list.
    Except(&'static [&'static str]),
}

impl Scope {
    pub const ALL: Self = Self::Except(&[]);
}

/// How far down a [`Scope`]'s paths a walk has come.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    excepted: &'static [&'static str],
    /// The start of the paths that still match, with its last dot.
    walked: &'static str,
}

impl Reach {
    pub(crate) const ALL: Self = Self::new(Scope::ALL);

    pub(crate) const fn new(Scope::Except(excepted): Scope) -> Self {
        Self { excepted, walked: "" }
    }

    /// The reach under a field, or `None` if that is out of scope.
    #[inline]
    pub(crate) fn field(self, name: &str) -> Option<Self> {
        let mut reach = Self::ALL;
        for path in self.excepted {
            match path.strip_prefix(self.walked).and_then(|rest| rest.strip_prefix(name)) {
                Some("") => return None,
                Some(rest) if rest.starts_with('.') => {
                    reach = Self { walked: &path[..=path.len() - rest.len()], ..self }
                }
                _ => {}
            }
        }
        Some(reach)
    }
}
