//! The grammars of addresses, address ranges and ports.
//!
//! Older fields take `legacy` spellings, such as `010.0.0.1` and `::ffff:10.0.0.1`, and only warn of them.

use std::net::IpAddr;

use coracle_api::{At, IntOrText};
use coracle_object::address;
use coracle_object::names::{self, Flaw};
use ipnet::IpNet;

use crate::Warnings;

pub(crate) const PROTOCOLS: [&str; 3] = ["SCTP", "TCP", "UDP"];

pub(crate) fn legacy_ip(text: &str) -> Result<IpAddr, Flaw> {
    Ok(address::ip(text).ok_or("must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff")?)
}

/// Only the canonical spelling.
pub(crate) fn strict_ip(text: &str) -> Result<IpAddr, Flaw> {
    legacy_ip(text).and_then(|address| spelled_as(text, address))
}

/// One that traffic for a service may be sent to: an address that means the same on every node.
pub(crate) fn endpoint_ip(text: &str) -> Result<IpAddr, Flaw> {
    let address = legacy_ip(text)?;
    let (is_link_local, is_link_local_multicast) = match address {
        IpAddr::V4(address) => (address.is_link_local(), address.octets().starts_with(&[224, 0, 0])),
        IpAddr::V6(address) => (address.is_unicast_link_local(), address.segments()[0] & 0xff0f == 0xff02),
    };
    names::ensure(!address.is_unspecified(), "may not be unspecified")?;
    names::ensure(!address.is_loopback(), "may not be a loopback address")?;
    names::ensure(!is_link_local, "may not be a link-local address")?;
    names::ensure(!is_link_local_multicast, "may not be a link-local multicast address")?;
    Ok(address)
}

pub(crate) fn legacy_cidr(text: &str) -> Result<IpNet, Flaw> {
    Ok(address::cidr(text).ok_or("must be a valid CIDR value, such as 10.9.8.0/24 or 2001:db8::/64")?)
}

/// Only the canonical spelling, with no bits set beyond the prefix.
pub(crate) fn strict_cidr(text: &str) -> Result<IpNet, Flaw> {
    legacy_cidr(text).and_then(|range| spelled_as(text, range.trunc()))
}

/// An interface's own address with its prefix length, in the canonical spelling.
pub(crate) fn interface_address(text: &str) -> Result<IpNet, Flaw> {
    legacy_cidr(text).and_then(|address| spelled_as(text, address))
}

/// Warns of an address that only [`legacy_ip`] takes.
pub(crate) fn warn_ip(text: At<'_, &str>, warnings: &mut Warnings) {
    if let Ok(Err(flaw)) = legacy_ip(&text).map(|address| spelled_as(&text, address)) {
        warnings.about(text, format_args!("non-standard IP address {text:?} {flaw} in a future release"));
    }
}

/// Warns of a range that only [`legacy_cidr`] takes.
pub(crate) fn warn_cidr(text: At<'_, &str>, warnings: &mut Warnings) {
    if let Ok(Err(flaw)) = legacy_cidr(&text).map(|range| spelled_as(&text, range.trunc())) {
        warnings.about(text, format_args!("non-standard CIDR value {text:?} {flaw} in a future release"));
    }
}

fn spelled_as<T: ToString>(text: &str, meaning: T) -> Result<T, Flaw> {
    let canonical = meaning.to_string();
    if text == canonical { Ok(meaning) } else { Err(format!("must be in canonical form ({canonical:?})").into()) }
}

pub(crate) fn port_number(port: i32) -> Result<(), Flaw> {
    names::ensure((1..=65535).contains(&port), "must be between 1 and 65535, inclusive")
}

/// An IANA service name: `http`, `grpc-2`.
pub(crate) fn port_name(name: &str) -> Result<(), Flaw> {
    names::at_most(name, 15)?;
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    names::ensure(name.split('-').all(is_word), "a port name has only a-z and 0-9, with single dashes between them")?;
    names::ensure(name.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain at least one letter (a-z)")
}

pub(crate) fn port_number_or_name(port: IntOrText<'_>) -> Result<(), Flaw> {
    match port {
        IntOrText::Int(number) => port_number(number),
        IntOrText::Text(name) => port_name(name),
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::Place;

    use super::*;

    type Grammar<T> = fn(&str) -> Result<T, Flaw>;

    /// What the legacy grammar reads, whether the strict one agrees, and whether there is a warning.
    fn read<T: ToString>(
        text: &str,
        [legacy, strict]: [Grammar<T>; 2],
        warn: fn(At<'_, &str>, &mut Warnings),
    ) -> Option<String> {
        let mut warnings = Warnings::default();
        warn(Place::NOWHERE.holding(text), &mut warnings);
        assert_eq!(warnings.as_slice().is_empty(), legacy(text).is_ok() == strict(text).is_ok(), "{text}");
        Some(format!("{}{}", legacy(text).ok()?.to_string(), if strict(text).is_ok() { "" } else { " (legacy)" }))
    }

    #[test]
    fn addresses_have_one_strict_spelling() {
        for (text, want) in [
            ("10.0.0.1", Some("10.0.0.1")),
            ("010.000.0.0001", Some("10.0.0.1 (legacy)")),
            ("::ffff:10.0.0.01", Some("10.0.0.1 (legacy)")),
            ("2001:db8::1", Some("2001:db8::1")),
            ("2001:DB8:00000::1", Some("2001:db8::1 (legacy)")),
        ] {
            assert_eq!(read(text, [legacy_ip, strict_ip], warn_ip).as_deref(), want);
        }
        for text in ["", "1.2.3", "1.2.3.256", "1..2.3", "fe80::1%eth0", " 1.2.3.4", "1.2.3.4/32", "0é"] {
            assert_eq!(read(text, [legacy_ip, strict_ip], warn_ip), None);
        }
    }

    #[test]
    fn an_endpoint_is_reachable_from_other_nodes() {
        for text in ["10.0.0.1", "224.0.1.1", "fd00::1", "ff05::1"] {
            assert!(endpoint_ip(text).is_ok(), "{text}");
        }
        for text in ["0.0.0.0", "::", "127.1.1.1", "::ffff:127.0.0.1", "169.254.0.1", "fe80::1", "224.0.0.9", "ff12::1"]
        {
            assert!(endpoint_ip(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ranges_have_one_strict_spelling() {
        for (text, want) in [
            ("10.0.0.0/8", Some("10.0.0.0/8")),
            ("10.0.0.1/8", Some("10.0.0.1/8 (legacy)")),
            ("10.0.0.0/008", Some("10.0.0.0/8 (legacy)")),
            ("::ffff:10.0.0.0/104", Some("10.0.0.0/8 (legacy)")),
            ("fd00::/64", Some("fd00::/64")),
            ("10.0.0.0", None),
            ("10.0.0.0/33", None),
            ("10.0.0.0/+8", None),
        ] {
            assert_eq!(read(text, [legacy_cidr, strict_cidr], warn_cidr).as_deref(), want);
        }
    }

    #[test]
    fn a_port_is_a_number_or_a_short_name() {
        use IntOrText::{Int, Text};
        for port in [Int(1), Int(65535), Text("a"), Text("8-a")] {
            assert_eq!(port_number_or_name(port), Ok(()));
        }
        for port in [Int(0), Int(65536), Text(""), Text("80"), Text("a--b"), Text("-a"), Text("sixteen-letters1")] {
            assert!(port_number_or_name(port).is_err(), "{port}");
        }
    }
}
