//! Reads the files that a cluster is configured with. Each error names its file.
//!
//! Coracle's own command line uses it too. No promise of stability covers it.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use coracle_object::yaml;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

pub fn read(what: &str, file: &Path, most_mebibytes: u64) -> Result<Vec<u8>, Error> {
    let (mut text, limit, name) = (Vec::new(), most_mebibytes << 20, file.display());
    File::open(file)
        .and_then(|opened| opened.take(limit + 1).read_to_end(&mut text))
        .map_err(|cause| Error::new(format_args!("cannot read the {what} {name}: {cause}")))?;
    if text.len() as u64 > limit {
        return Err(Error::new(format_args!("the {what} {name} is larger than the limit of {most_mebibytes} MiB")));
    }
    Ok(text)
}

/// For a text file of up to 1 MiB. `parse` is given it without a byte-order mark.
pub(crate) fn parse_text<T, E: Display>(
    what: &str,
    file: &Path,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, Error> {
    let refusal = |cause: &dyn Display| Error::new(format_args!("the {what} {}: {cause}", file.display()));
    let bytes = read(what, file, 1)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
        return Err(refusal(&format!("line {line}: the text is not UTF-8")));
    }
    parse(&text).map_err(|cause| refusal(&cause))
}

/// The same, for a parser that takes the text as bytes of UTF-8.
pub fn parse<T, E: Display>(what: &str, file: &Path, parse: impl Fn(&[u8]) -> Result<T, E>) -> Result<T, Error> {
    parse_text(what, file, |text| parse(text.as_bytes()))
}

/// The one document in the text, which may also be JSON.
pub fn from_yaml<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    let text = String::from_utf8_lossy(text);
    let mut documents = yaml::documents(&text).collect::<Result<Vec<_>, _>>().map_err(|flaw| flaw.to_string())?;
    documents.retain(|document| !document.value.is_null());
    let [document] = &documents[..] else { return Err(format!("expected 1 document, found {}", documents.len())) };
    if let Some(repeat) = document.oddities.notes().first() {
        return Err(repeat.clone());
    }
    let mut value = serde_json::to_value(&document.value).map_err(|flaw| flaw.to_string())?;
    drop_nulls(&mut value);
    serde_path_to_error::deserialize(value).map_err(|flaw| flaw.to_string())
}

/// A key with nothing after it is as good as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(bytes: &[u8]) -> Result<String, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        parse_text("sample", file.path(), |text| Ok::<_, String>(text.to_owned()))
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let marked = "\u{feff}één";
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["één".as_bytes(), marked.as_bytes(), wide.as_slice()] {
            assert_eq!(text_of(bytes).unwrap(), "één");
        }
    }

    #[test]
    fn bytes_that_are_not_text_are_refused_by_line() {
        let refusal = text_of(b"#\n- logs: \xe9").unwrap_err().to_string();
        assert!(refusal.ends_with("line 2: the text is not UTF-8"), "{refusal}");
    }
}
