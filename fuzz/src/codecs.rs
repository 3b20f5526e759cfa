//! What must hold of any object that is accepted.

use coracle_merge::json_form;
use coracle_object::protobuf::{self, Source};
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Mismatch, Oddities, Value, conform_record, json};

pub(crate) fn conformed(value: &Value, record: &'static Record) -> Result<Map, Mismatch> {
    conform_record(value, &Link::Static(record), &mut Oddities::default())
}

/// Stores an object that was accepted, and checks that every way of reading it agrees.
pub(crate) fn assert_codecs_agree(object: &Map, record: &'static Record) {
    let message = protobuf::to_vec(object, record);
    let stored = protobuf::decode(&message, record, Source::Store).expect("what was stored can be read");
    assert_eq!(protobuf::to_vec(&stored, record), message, "{object:?} was read back as {stored:?}");

    let mut text = Vec::new();
    json::transcode(&message, record, None, &mut text).expect("what was stored can be printed");
    let printed = match json::parse(&text) {
        Ok(printed) => printed,
        // An embedded document has a limit of its own, so the whole may be deeper than a request.
        Err(error) if error.to_string().contains("nested deeper") => return,
        Err(error) => panic!("{error}: {}", String::from_utf8_lossy(&text)),
    };
    assert_eq!(printed, json_form(record, &stored).into(), "the transcoder and the tree differ");

    let sent_back = conformed(&printed, record).expect("what was printed is accepted");
    assert!(record.same(&sent_back, &stored), "{stored:?} came back as {sent_back:?}");
}
