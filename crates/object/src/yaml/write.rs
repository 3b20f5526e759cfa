use serde::{Serialize, Serializer};

use crate::Value;

pub fn to_string(value: &Value) -> Result<String, serde_saphyr::SerializeError> {
    serde_saphyr::to_string(value)
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => writer.serialize_unit(),
            Self::Bool(flag) => writer.serialize_bool(*flag),
            Self::Int(number) => writer.serialize_i64(*number),
            Self::Float(number) => writer.serialize_f64(*number),
            Self::Text(text) => writer.serialize_str(text),
            Self::List(items) => writer.collect_seq(items.iter()),
            Self::Map(map) => writer.collect_map(map.iter()),
            Self::Raw(_) => self.parsed().serialize(writer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Oddities, yaml};

    #[test]
    fn text_that_looks_like_something_else_reads_back() {
        let pieces =
            ["y", "no", "On", "0", "644", "1_0", "e3", ".", "0x", "~", "<<", " ", "\n", ": ", "#", "-", "é", "\t"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..4)).filter_map(|_| random.choice(pieces)).collect();
            let value = Value::Map([(text.as_str(), Value::from_iter([text.as_str()]))].into_iter().collect());
            let printed = to_string(&value).unwrap();
            assert_eq!(yaml::parse(printed.as_bytes(), &mut Oddities::default()).as_ref(), Ok(&value), "{printed}");
        }
    }
}
