//! `format.dns1123Label().validate(name)`, and the other named formats.

use coracle_object::formats;
use coracle_object::names::{self, Flaw, Rule};

use super::table::*;

const FORMAT: Sig = Sig::Is(Kind::Format);

pub(crate) struct NamedFormat {
    pub name: &'static str,
    /// Checking a text costs as much as matching a pattern that is so long.
    pub pattern_length: u64,
    rule: Rule,
}

macro_rules! formats {
    ($($name:literal, $pattern_length:literal, $rule:expr;)*) => {
        static FORMATS: &[NamedFormat] = &[$(NamedFormat { name: $name, pattern_length: $pattern_length, rule: $rule }),*];

        pub(super) const FUNCTIONS: &[Function] = &[
            global("format.named", &[(&[TEXT], Sig::Optional(&FORMAT))], Cost::Unit, |call| Ok(named(call.text(0)?).into())),
            method("validate", &[(&[FORMAT, TEXT], Sig::Optional(&TEXTS))], Cost::Validate, validate),
            $(global(concat!("format.", $name), &[(&[], FORMAT)], Cost::Unit, |_| Ok(named($name).unwrap_or_default())),)*
        ];
    };
}

formats! {
    "dns1123Label", 30, names::dns_label;
    "dns1123Subdomain", 60, names::dns_subdomain;
    "dns1035Label", 30, names::dns_1035_label;
    "qualifiedName", 60, names::qualified_name;
    "dns1123LabelPrefix", 30, |text| names::prefix(text, names::dns_label);
    "dns1123SubdomainPrefix", 60, |text| names::prefix(text, names::dns_subdomain);
    "dns1035LabelPrefix", 30, |text| names::prefix(text, names::dns_1035_label);
    "labelValue", 40, names::label_value;
    "uri", 1103, |text| openapi("uri", text, "invalid URI");
    "uuid", 70, |text| openapi("uuid", text, "does not match the UUID format");
    "byte", 84, |text| openapi("byte", text, "invalid base64");
    "date", 71, |text| openapi("date", text, "invalid date");
    "datetime", 71, |text| openapi("datetime", text, "invalid datetime");
}

fn openapi(format: &str, text: &str, flaw: &'static str) -> Result<(), Flaw> {
    names::ensure(formats::check(format, text) == Some(true), flaw)
}

fn named(name: &str) -> Option<Val> {
    FORMATS.iter().find(|format| format.name == name).map(Val::Format)
}

fn validate(call: &Call<'_>) -> Outcome {
    let flaw = (argument!(call, 0, Format).rule)(call.text(1)?).err();
    Ok(flaw.map(|flaw| call.write_all([&*flaw])).transpose()?.into())
}
