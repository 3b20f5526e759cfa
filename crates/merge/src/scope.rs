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
