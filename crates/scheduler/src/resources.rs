use coracle_object::{Quantity, Text};

/// Amounts of resources: CPU in thousandths, and all else in units. They are wide so that no sum of them overflows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Amounts {
    pub(crate) cpu: i128,
    pub(crate) memory: i128,
    /// In name order, and none of them zero.
    pub(crate) others: Vec<(Text, i128)>,
}

impl Amounts {
    pub(crate) fn other(&self, name: &str) -> i128 {
        self.position(name).map_or(0, |at| self.others[at].1)
    }

    pub(crate) fn named(&self, name: &str) -> i128 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            _ => self.other(name),
        }
    }

    pub(crate) fn add(&mut self, amounts: &Self, times: i128) {
        self.cpu += amounts.cpu * times;
        self.memory += amounts.memory * times;
        for (name, amount) in &amounts.others {
            match self.position(name) {
                Ok(at) => self.others[at].1 += amount * times,
                Err(at) => self.others.insert(at, (name.clone(), amount * times)),
            }
        }
        self.others.retain(|(_, amount)| *amount != 0);
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.others.binary_search_by(|(other, _)| other.as_str().cmp(name))
    }
}

/// The names must come in order.
impl<'a> FromIterator<(&'a str, Quantity)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (&'a str, Quantity)>>(quantities: I) -> Self {
        let mut amounts = Self::default();
        for (name, quantity) in quantities.into_iter().filter(|(_, quantity)| *quantity > Quantity::ZERO) {
            match name {
                "cpu" => amounts.cpu = quantity.millis().into(),
                "memory" => amounts.memory = quantity.units().into(),
                _ => amounts.others.push((name.into(), quantity.units().into())),
            }
        }
        amounts
    }
}
