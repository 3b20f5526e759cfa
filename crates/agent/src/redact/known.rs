//! Values that are known to be secret, in each spelling that they may turn up in.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::text::without_controls;

/// Anything shorter is as likely to be an ordinary word or number.
const SHORTEST: usize = 6;
/// A longer value is known only by its lines and its base64.
const LONGEST_RESPELLED: usize = 4096;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default)]
pub(super) struct Known {
    spellings: BTreeSet<String>,
    searcher: OnceCell<Option<AhoCorasick>>,
}

impl Known {
    pub(super) fn add(&mut self, value: &[u8]) {
        let text = String::from_utf8_lossy(value);
        let mut spellings = Vec::from_iter(without_controls(&text).lines().map(|line| line.trim().to_owned()));
        spellings.push(STANDARD.encode(value));
        if (SHORTEST..=LONGEST_RESPELLED).contains(&value.len()) {
            let value = value.trim_ascii();
            let in_form = String::from_iter(form_urlencoded::byte_serialize(value));
            let in_url = percent_encode(value, RESERVED);
            let in_json = escaped(text.trim());
            let in_go_json = in_json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
            spellings.extend([
                escaped(&in_json),
                escaped(&in_go_json),
                in_json,
                in_go_json,
                in_form,
                in_url.to_string(),
            ]);
            spellings.extend([STANDARD.encode(value), URL_SAFE_NO_PAD.encode(value)]);
            // Inside longer base64, it is spelled in one of three ways, by where it starts.
            let aligned = (0..3).filter_map(|skipped| value.get(skipped..)).map(|rest| &rest[..rest.len() / 3 * 3]);
            spellings.extend(aligned.map(|whole| STANDARD.encode(whole)));
        }
        self.spellings.extend(spellings.into_iter().filter(|spelling| spelling.len() >= SHORTEST));
        self.searcher.take();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub(super) fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        if self.is_empty() || text.len() < SHORTEST {
            return Vec::new();
        }
        // This sort is the quickest to build, and most searches are short.
        let sort = Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA);
        match self.searcher.get_or_init(|| AhoCorasick::builder().kind(sort).build(&self.spellings).ok()) {
            Some(searcher) => searcher.find_overlapping_iter(text).map(|found| found.range()).collect(),
            // Too much to search for, so nothing can be shown.
            None => std::iter::once(0..text.len()).collect(),
        }
    }
}

fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
