//! IP addresses and ranges as older fields read them: `010.0.0.1` is `10.0.0.1`.

use std::net::IpAddr;

use ipnet::IpNet;

/// Leading zeros mean nothing, and an IPv4-mapped address is its IPv4 address.
pub fn ip(text: &str) -> Option<IpAddr> {
    padded_ip(text).map(|address| address.to_canonical())
}

/// An address with a prefix length. The bits beyond the prefix are kept: `trunc` gives the range itself.
pub fn cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    let (address, length) = (padded_ip(address)?, length.parse::<u8>().ok()?);
    match address.to_canonical() {
        mapped if mapped != address && length >= 96 => IpNet::new(mapped, length - 96).ok(),
        _ => IpNet::new(address, length).ok(),
    }
}

fn padded_ip(text: &str) -> Option<IpAddr> {
    fn unpadded(group: &str) -> &str {
        let digits = group.trim_end_matches(['.', ':']);
        let zeros = digits.len() - digits.trim_start_matches('0').len();
        &group[zeros.min(digits.len().saturating_sub(1))..]
    }
    text.parse().or_else(|_| text.split_inclusive(['.', ':']).map(unpadded).collect::<String>().parse()).ok()
}
