//! JSON text reads back as it was printed, and the transcoder prints what the tree holds.

use coracle_api::apiextensions::v1::shape::JSONSchemaProps;
use coracle_api::core::v1::shape::Pod;
use coracle_api::{RECORDS, Shape};
use coracle_object::schema::Record;
use coracle_object::{Value, json};

use crate::{Choices, assert_codecs_agree, conformed};

pub fn fuzz(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    assert_eq!(json::pieces(&text).concat(), text);

    if let Ok(value) = json::parse(input) {
        let printed = json::to_vec(&value);
        assert_eq!(json::parse(&printed).unwrap(), value);
        assert_eq!(json::parse(&json::Indenter::default().indent(&printed)).unwrap(), value);
        check(&value, Pod::RECORD);
        check(&value, JSONSchemaProps::RECORD);
    } else {
        let mut choices = Choices(input);
        let record = choices.among(RECORDS);
        check(&choices.record(record, 0).into(), record);
    }
}

fn check(value: &Value, record: &'static Record) {
    let Ok(object) = conformed(value, record) else { return };
    assert_eq!(conformed(&object.clone().into(), record).as_ref(), Ok(&object), "conforming twice changes it");
    assert_codecs_agree(&object, record);
}
