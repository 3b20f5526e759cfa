//! Damages a good message. Whatever is then accepted can be stored and served.

use coracle_api::RECORDS;
use coracle_object::json;
use coracle_object::protobuf::{self, Source};

use crate::{Choices, assert_codecs_agree, conformed};

pub fn fuzz(input: &[u8]) {
    let mut choices = Choices(input);
    let record = choices.among(RECORDS);
    let object = conformed(&choices.record(record, 0).into(), record).unwrap_or_default();
    let mut message = protobuf::to_vec(&object, record);
    for _ in 0..choices.below(4) {
        let start = choices.below(message.len() + 1);
        let end = message.len().min(start + choices.below(40));
        message.splice(start..end, choices.bytes().iter().copied());
    }
    message.extend_from_slice(choices.0);

    // These two trust their input to be canonical, but not so far as to panic.
    let _ = protobuf::decode(&message, record, Source::Store);
    let _ = json::transcode(&message, record, None, &mut Vec::new());

    if let Ok(accepted) = protobuf::decode(&message, record, Source::Client) {
        assert_codecs_agree(&accepted, record);
    }
    if let Ok((type_meta, inner)) = protobuf::unwrap(&[protobuf::MAGIC, input].concat()) {
        let mut wrapped = Vec::new();
        protobuf::wrap_prefix(type_meta, inner.len(), &mut wrapped);
        wrapped.extend_from_slice(inner);
        protobuf::wrap_suffix(&mut wrapped);
        assert_eq!(protobuf::unwrap(&wrapped), Ok((type_meta, inner)));
    }
}
