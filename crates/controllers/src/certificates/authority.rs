//! Writes and signs X.509 certificates, as RFC 5280 lays them out.
//!
//! rcgen keeps a subject in a map, and so would drop all but one of a user's groups. Here it is copied as it came.

use coracle_object::names::Flaw;
use itertools::Itertools;
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use x509_parser::extensions::ParsedExtension;
use yasna::models::ObjectIdentifier;
use yasna::{DERWriter, DERWriterSeq, Tag, construct_der, tags};

use super::request::Asked;

const ECDSA_WITH_SHA256: &[u64] = &[1, 2, 840, 10045, 4, 3, 2];
const RSA_WITH_SHA256: &[u64] = &[1, 2, 840, 113_549, 1, 1, 11];
const EMPTY_SUBJECT: &[u8] = &[0x30, 0];

/// The usages that are bits of the key usage extension, in their order.
const KEY_USAGES: [&[&str]; 9] = [
    &["digital signature", "signing"],
    &["content commitment"],
    &["key encipherment"],
    &["data encipherment"],
    &["key agreement"],
    &["cert sign"],
    &["crl sign"],
    &["encipher only"],
    &["decipher only"],
];

const PURPOSES: [(&[&str], &[u64]); 12] = [
    (&["any"], &[2, 5, 29, 37, 0]),
    (&["server auth"], &[1, 3, 6, 1, 5, 5, 7, 3, 1]),
    (&["client auth"], &[1, 3, 6, 1, 5, 5, 7, 3, 2]),
    (&["code signing"], &[1, 3, 6, 1, 5, 5, 7, 3, 3]),
    (&["email protection", "s/mime"], &[1, 3, 6, 1, 5, 5, 7, 3, 4]),
    (&["ipsec end system"], &[1, 3, 6, 1, 5, 5, 7, 3, 5]),
    (&["ipsec tunnel"], &[1, 3, 6, 1, 5, 5, 7, 3, 6]),
    (&["ipsec user"], &[1, 3, 6, 1, 5, 5, 7, 3, 7]),
    (&["timestamping"], &[1, 3, 6, 1, 5, 5, 7, 3, 8]),
    (&["ocsp signing"], &[1, 3, 6, 1, 5, 5, 7, 3, 9]),
    (&["microsoft sgc"], &[1, 3, 6, 1, 4, 1, 311, 10, 3, 3]),
    (&["netscape sgc"], &[2, 16, 840, 1, 113_730, 4, 1]),
];

/// The last number of each extension's identifier, which begins 2.5.29.
enum Extension {
    KeyUsage = 15,
    Aliases = 17,
    BasicConstraints = 19,
    AuthorityKey = 35,
    Purposes = 37,
}

/// A certificate authority with a P-256 or RSA key. It is not read until something is to be signed.
#[derive(Clone)]
pub struct Authority {
    pub certificate_pem: String,
    /// In PKCS #8.
    pub key: Vec<u8>,
}

impl Authority {
    /// In PEM. It is never for a further authority, and ends no later than this one.
    pub(super) fn issue(&self, asked: &Asked, usages: &[&str], [start, end]: [Timestamp; 2]) -> Result<String, Flaw> {
        const UNUSABLE: &str = "the cluster's authority cannot sign";
        let (_, own) = x509_parser::pem::parse_x509_pem(self.certificate_pem.as_bytes()).map_err(|_| UNUSABLE)?;
        let (own, random) = (own.parse_x509().map_err(|_| UNUSABLE)?, SystemRandom::new());
        let key = Key::read(&self.key, &random).ok_or(UNUSABLE)?;
        let serial: [u8; 16] = ring::rand::generate(&random).map_err(|_| UNUSABLE)?.expose();
        let end = Timestamp::from_second(own.validity().not_after.timestamp()).map_or(end, |last| last.min(end));
        coracle_object::names::ensure(start < end, "the cluster's authority has expired")?;
        let key_id = own.extensions().iter().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0),
            _ => None,
        });

        let signed = sequence(|fields| {
            fields.next().write_tagged(Tag::context(0), |version| version.write_u8(2));
            fields.next().write_bigint_bytes(&serial, true);
            key.write_algorithm(fields.next());
            fields.next().write_der(own.subject().as_raw());
            fields.next().write_sequence(|times| [start, end].into_iter().for_each(|it| write_time(times.next(), it)));
            fields.next().write_der(&asked.subject);
            fields.next().write_der(&asked.public_key);
            fields.next().write_tagged(Tag::context(3), |all| all.write_der(&extensions(asked, usages, key_id)));
        });
        let signature = key.sign(&random, &signed).ok_or(UNUSABLE)?;
        let certificate = sequence(|fields| {
            fields.next().write_der(&signed);
            key.write_algorithm(fields.next());
            fields.next().write_bitvec_bytes(&signature, signature.len() * 8);
        });
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Ok(pem::encode_config(&pem::Pem::new("CERTIFICATE", certificate), config))
    }
}

fn sequence(fill: impl FnOnce(&mut DERWriterSeq<'_>)) -> Vec<u8> {
    construct_der(|writer| writer.write_sequence(fill))
}

enum Key {
    Elliptic(Box<EcdsaKeyPair>),
    Rsa(Box<RsaKeyPair>),
}

impl Key {
    fn read(pkcs8: &[u8], random: &SystemRandom) -> Option<Self> {
        match EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, pkcs8, random) {
            Ok(key) => Some(Self::Elliptic(key.into())),
            Err(_) => RsaKeyPair::from_pkcs8(pkcs8).ok().map(|key| Self::Rsa(key.into())),
        }
    }

    fn write_algorithm(&self, writer: DERWriter<'_>) {
        writer.write_sequence(|fields| match self {
            Self::Elliptic(_) => fields.next().write_oid(&ObjectIdentifier::from_slice(ECDSA_WITH_SHA256)),
            Self::Rsa(_) => {
                fields.next().write_oid(&ObjectIdentifier::from_slice(RSA_WITH_SHA256));
                fields.next().write_null();
            }
        });
    }

    fn sign(&self, random: &SystemRandom, message: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Elliptic(key) => key.sign(random, message).ok().map(|signature| signature.as_ref().into()),
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, random, message, &mut signature).ok().map(|()| signature)
            }
        }
    }
}

fn write_time(writer: DERWriter<'_>, time: Timestamp) {
    let digits = time.strftime("%Y%m%d%H%M%SZ").to_string();
    let (tag, digits) =
        if *digits < *"2050" { (tags::TAG_UTCTIME, &digits[2..]) } else { (tags::TAG_GENERALIZEDTIME, &*digits) };
    write_tagged(writer, tag, digits.as_bytes());
}

fn write_tagged(writer: DERWriter<'_>, tag: Tag, bytes: &[u8]) {
    writer.write_tagged_implicit(tag, |writer| writer.write_bytes(bytes));
}

fn extensions(asked: &Asked, usages: &[&str], key_id: Option<&[u8]>) -> Vec<u8> {
    let is_asked = |names: &[&str]| names.iter().any(|name| usages.contains(name));
    let bits: u16 = KEY_USAGES.into_iter().positions(is_asked).map(|bit| 0x8000 >> bit).sum();
    let length = 16 - bits.trailing_zeros() as usize;
    let key_usage = construct_der(|it| it.write_bitvec_bytes(&bits.to_be_bytes()[..length.div_ceil(8)], length));
    let purposes = PURPOSES.iter().filter(|(names, _)| is_asked(names)).map(|(_, id)| ObjectIdentifier::from_slice(id));
    let purposes = purposes.collect_vec();
    let aliases = sequence(|names| {
        asked.aliases.iter().for_each(|(sort, name)| write_tagged(names.next(), Tag::context(*sort as u64), name));
    });

    // Each with whether it is critical.
    let extensions = [
        (bits != 0).then_some((Extension::KeyUsage, true, key_usage)),
        (!purposes.is_empty()).then(|| {
            (Extension::Purposes, false, sequence(|ids| purposes.iter().for_each(|id| ids.next().write_oid(id))))
        }),
        Some((Extension::BasicConstraints, true, sequence(|_| {}))),
        key_id.map(|id| (Extension::AuthorityKey, false, sequence(|it| write_tagged(it.next(), Tag::context(0), id)))),
        (!asked.aliases.is_empty()).then(|| (Extension::Aliases, asked.subject == EMPTY_SUBJECT, aliases)),
    ];
    sequence(|all| {
        for (extension, is_critical, value) in extensions.into_iter().flatten() {
            all.next().write_sequence(|fields| {
                fields.next().write_oid(&ObjectIdentifier::from_slice(&[2, 5, 29, extension as u64]));
                if is_critical {
                    fields.next().write_bool(true);
                }
                fields.next().write_bytes(&value);
            });
        }
    })
}
