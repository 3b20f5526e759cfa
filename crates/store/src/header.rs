//! What selectors, indexes and garbage collection need of an object, so that they never decode it.

/// All of a header's strings, back to back. It is stored as it is held, so a restart only copies it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    text: Box<str>,
    /// Where each string ends: the fixed ones, two for each label, five for each owner, then the selectable fields.
    ends: Box<[u32]>,
    labels: u32,
    owners: u32,
    fields_stamp: u32,
    is_being_deleted: bool,
}

#[derive(Default)]
pub struct HeaderParts<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub node: &'a str,
    /// In key order.
    pub labels: Vec<(&'a str, &'a str)>,
    pub owners: Vec<Owner<'a>>,
    pub fields: Vec<&'a str>,
    /// Says which fields those are, so that a header written when they were others is not misread.
    pub fields_stamp: u32,
    pub is_being_deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub is_controller: bool,
    pub blocks_deletion: bool,
}

const FIXED: usize = 4;
const PER_OWNER: usize = 5;

impl Header {
    pub fn new(parts: &HeaderParts<'_>) -> Self {
        let labels = parts.labels.iter().flat_map(|(key, value)| [*key, *value]);
        let owners = parts.owners.iter().flat_map(|owner| {
            let flags = ["", "c", "b", "cb"][usize::from(owner.is_controller) + 2 * usize::from(owner.blocks_deletion)];
            [owner.api_version, owner.kind, owner.name, owner.uid, flags]
        });
        let fixed: [&str; FIXED] = [parts.namespace, parts.name, parts.uid, parts.node];
        let strings: Vec<&str> = fixed.into_iter().chain(labels).chain(owners).chain(parts.fields.clone()).collect();
        let mut end = 0;
        let ends = strings.iter().map(|string| {
            end += string.len() as u32;
            end
        });
        Self {
            ends: ends.collect(),
            text: strings.concat().into(),
            labels: parts.labels.len() as u32,
            owners: parts.owners.len() as u32,
            fields_stamp: parts.fields_stamp,
            is_being_deleted: parts.is_being_deleted,
        }
    }

    #[inline]
    fn string(&self, index: usize) -> &str {
        let end_of = |index: usize| self.ends.get(index).map(|end| *end as usize);
        let start = index.checked_sub(1).and_then(end_of).unwrap_or(0);
        end_of(index).and_then(|end| self.text.get(start..end)).unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.string(0)
    }

    pub fn name(&self) -> &str {
        self.string(1)
    }

    pub fn uid(&self) -> &str {
        self.string(2)
    }

    /// The node that the object is bound to, or empty.
    pub fn node(&self) -> &str {
        self.string(3)
    }

    pub fn is_being_deleted(&self) -> bool {
        self.is_being_deleted
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        (0..self.labels as usize).map(|at| (self.string(FIXED + 2 * at), self.string(FIXED + 2 * at + 1)))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let (mut low, mut high) = (0, self.labels as usize);
        while low < high {
            let middle = low.midpoint(high);
            match self.string(FIXED + 2 * middle).cmp(key) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return Some(self.string(FIXED + 2 * middle + 1)),
            }
        }
        None
    }

    fn first_owner(&self) -> usize {
        FIXED + 2 * self.labels as usize
    }

    pub fn owners(&self) -> impl Iterator<Item = Owner<'_>> {
        (0..self.owners as usize).map(|at| {
            let [api_version, kind, name, uid, flags] =
                std::array::from_fn(|part| self.string(self.first_owner() + PER_OWNER * at + part));
            Owner {
                api_version,
                kind,
                name,
                uid,
                is_controller: flags.contains('c'),
                blocks_deletion: flags.contains('b'),
            }
        })
    }

    pub fn controller(&self) -> Option<Owner<'_>> {
        self.owners().find(|owner| owner.is_controller)
    }

    pub fn fields_stamp(&self) -> u32 {
        self.fields_stamp
    }

    /// A selectable field, if this header was written with the fields that `stamp` stands for.
    pub fn field(&self, stamp: u32, index: usize) -> Option<&str> {
        (stamp == self.fields_stamp).then(|| self.string(self.first_owner() + PER_OWNER * self.owners as usize + index))
    }

    pub(crate) fn size(&self) -> usize {
        self.text.len() + size_of_val(&*self.ends)
    }

    /// Part of the data format: five counts, the ends, then the text. Numbers are 32 bits, little end first.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let counts =
            [self.ends.len() as u32, self.labels, self.owners, self.fields_stamp, self.is_being_deleted.into()];
        out.extend(counts.iter().chain(&self.ends).flat_map(|number| number.to_le_bytes()));
        out.extend_from_slice(self.text.as_bytes());
    }

    /// Takes what [`Header::write`] wrote off the front of `bytes`.
    pub(crate) fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut numbers = |count: usize| -> Option<Box<[u32]>> {
            let (words, _) = bytes.split_off(..count.checked_mul(4)?)?.as_chunks();
            Some(words.iter().copied().map(u32::from_le_bytes).collect())
        };
        let [strings, labels, owners, fields_stamp, deleted] = *numbers(5)? else { return None };
        let ends = numbers(strings as usize)?;
        let text = str::from_utf8(bytes.split_off(..*ends.last()? as usize)?).ok()?.into();
        Some(Self { text, ends, labels, owners, fields_stamp, is_being_deleted: deleted != 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_reads_back_from_its_bytes() {
        let owner =
            Owner { api_version: "v1", kind: "K", name: "é", uid: "u0", is_controller: true, blocks_deletion: false };
        let (labels, fields) = (vec![("a", ""), ("b", "2"), ("c", "3")], vec!["", "Running"]);
        let parts = HeaderParts {
            name: "p",
            node: "n",
            labels,
            owners: vec![owner],
            fields,
            fields_stamp: 7,
            ..Default::default()
        };
        let mut bytes = Vec::new();
        Header::new(&parts).write(&mut bytes);

        let header = Header::read(&mut &bytes[..]).unwrap();
        assert_eq!(
            (header.namespace(), header.name(), header.node(), header.controller()),
            ("", "p", "n", Some(owner))
        );
        assert_eq!(["a", "c", "bb"].map(|key| header.label(key)), [Some(""), Some("3"), None]);
        assert_eq!((header.field(7, 1), header.field(8, 1)), (Some("Running"), None));
        assert!((0..bytes.len()).all(|cut| Header::read(&mut &bytes[..cut]).is_none()));
    }
}
