use std::fmt::Display;

/// Where an object says something that the mesh will not do. Each sentence starts with a field's path.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Flaws {
    /// What has no meaning. A write of it is refused, but it may be stored already.
    pub(crate) faults: Vec<String>,
    /// What ztunnel cannot do.
    pub(crate) gaps: Vec<String>,
}

/// Of each sort. More would tell a reader nothing new.
const MOST: usize = 16;
const MOST_BYTES: usize = 512;

impl Flaws {
    pub(crate) fn fault(&mut self, path: impl Display, what: impl Display) {
        note(&mut self.faults, path, what);
    }

    pub(crate) fn gap(&mut self, path: impl Display, what: impl Display) {
        note(&mut self.gaps, path, what);
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &String> {
        self.faults.iter().chain(&self.gaps)
    }
}

fn note(sentences: &mut Vec<String>, path: impl Display, what: impl Display) {
    if sentences.len() < MOST {
        sentences.push(brief(&format!("{path}: {what}")).into());
    }
}

/// As much of a user's text as is worth keeping to show.
pub(crate) fn brief(text: &str) -> &str {
    &text[..text.floor_char_boundary(MOST_BYTES)]
}
