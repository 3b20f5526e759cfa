//! The three parts of a join command.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use itertools::Itertools;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};

pub struct Invitation {
    pub server: Server,
    pub token: Token,
    pub pin: Pin,
}

/// `https://HOST:PORT`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server(String);

/// A bootstrap token, `ID.SECRET`.
#[derive(Clone)]
pub struct Token {
    pub(super) id: String,
    pub(super) secret: String,
}

/// The digest of an authority's public key, in kubeadm's form.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin(String);

impl FromStr for Server {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text.strip_prefix("https://").map(|rest| rest.trim_end_matches('/'));
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ".-:[]".contains(letter);
        let is_sound = |address: &&str| {
            address.len() <= 260 && address.chars().all(is_plain) && address.parse::<http::uri::Authority>().is_ok()
        };
        let address = address.filter(is_sound).ok_or("expected https://HOST:PORT, such as https://192.0.2.1:6443")?;
        Ok(Self(format!("https://{address}")))
    }
}

impl Token {
    pub(super) fn random() -> Result<Self> {
        let bytes = generate::<[u8; 22]>(&SystemRandom::new()).ok().context("the system gave no random numbers")?;
        // 32 divides 256, so each letter is as likely as any other.
        let letters =
            bytes.expose().map(|byte| char::from(b"abcdefghijkmnpqrstuvwxyz23456789"[usize::from(byte % 32)]));
        Ok(Self { id: letters[..6].iter().collect(), secret: letters[6..].iter().collect() })
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_part = |part: &str, length| {
            part.len() == length && part.chars().all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit())
        };
        let parts = text.split_once('.').filter(|(id, secret)| is_part(id, 6) && is_part(secret, 16));
        let (id, secret) = parts.ok_or("expected 6 small letters or digits, a dot, and 16 more")?;
        Ok(Self { id: id.to_owned(), secret: secret.to_owned() })
    }
}

impl Pin {
    pub(super) fn of(certificate: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let digest = digest(&SHA256, certificate.public_key().raw);
        Some(Self(format!("sha256:{:02x}", digest.as_ref().iter().format(""))))
    }
}

impl FromStr for Pin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_digest = |digits: &str| digits.len() == 64 && digits.chars().all(|digit| digit.is_ascii_hexdigit());
        let is_sound = text.strip_prefix("sha256:").is_some_and(is_digest);
        is_sound.then(|| Self(text.to_ascii_lowercase())).ok_or("expected sha256: and 64 hexadecimal digits")
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.id, self.secret)
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
