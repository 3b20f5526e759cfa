//! IP addresses and networks. Leading zeros, zones and IPv4 addresses in IPv6 form are all refused.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::table::*;

const OF_TEXT: &[Signature] = &[(&[TEXT], BOOL)];
const OF_IP: &[Signature] = &[(&[IP], BOOL)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("ip", &[(&[TEXT], IP)], Cost::Passes(1), |call| parse_ip(call.text(0)?).map(Val::Ip)),
    global("isIP", OF_TEXT, Cost::Passes(1), |call| Ok(parse_ip(call.text(0)?).is_ok().into())),
    global("ip.isCanonical", OF_TEXT, Cost::Passes(2), is_canonical),
    method("family", &[(&[IP], INT)], Cost::Unit, |call| {
        Ok(Val::Int(if argument!(call, 0, Ip).is_ipv4() { 4 } else { 6 }))
    }),
    method("isUnspecified", OF_IP, Cost::Unit, |call| holds(call, IpAddr::is_unspecified)),
    method("isLoopback", OF_IP, Cost::Unit, |call| holds(call, IpAddr::is_loopback)),
    method("isLinkLocalMulticast", OF_IP, Cost::Unit, |call| holds(call, is_link_local_multicast)),
    method("isLinkLocalUnicast", OF_IP, Cost::Unit, |call| holds(call, is_link_local_unicast)),
    method("isGlobalUnicast", OF_IP, Cost::Unit, |call| holds(call, is_global_unicast)),
    global("cidr", &[(&[TEXT], CIDR)], Cost::Passes(1), |call| parse_cidr(call.text(0)?).map(Val::Cidr)),
    global("isCIDR", OF_TEXT, Cost::Passes(1), |call| Ok(parse_cidr(call.text(0)?).is_ok().into())),
    method("ip", &[(&[CIDR], IP)], Cost::Unit, |call| Ok(Val::Ip(argument!(call, 0, Cidr).addr()))),
    method("masked", &[(&[CIDR], CIDR)], Cost::Unit, |call| Ok(Val::Cidr(argument!(call, 0, Cidr).trunc()))),
    method("prefixLength", &[(&[CIDR], INT)], Cost::Unit, |call| {
        Ok(Val::Int(argument!(call, 0, Cidr).prefix_len().into()))
    }),
    method("containsIP", &[(&[CIDR, TEXT], BOOL), (&[CIDR, IP], BOOL)], Cost::ContainsIp, contains_ip),
    method("containsCIDR", &[(&[CIDR, TEXT], BOOL), (&[CIDR, CIDR], BOOL)], Cost::ContainsCidr, contains_cidr),
];

fn parse_ip(text: &str) -> Outcome<IpAddr> {
    match text.parse::<IpAddr>() {
        Ok(address) if address.to_canonical() == address => Ok(address),
        Ok(_) => Err(failed!("IPv4-mapped IPv6 address \"{text}\" is not allowed")),
        Err(_) => Err(failed!("IP Address \"{text:.200}\" parse error during conversion from string")),
    }
}

fn parse_cidr(text: &str) -> Outcome<IpNet> {
    let network = text.split_once('/').and_then(|(address, digits)| {
        let length = digits.parse::<u8>().ok().filter(|length| length.to_string() == digits)?;
        IpNet::new(parse_ip(address).ok()?, length).ok()
    });
    network.ok_or_else(|| failed!("network address parse error during conversion from string: \"{text:.200}\""))
}

fn is_canonical(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    Ok((parse_ip(text)?.to_string() == text).into())
}

fn holds(call: &Call<'_>, test: fn(&IpAddr) -> bool) -> Outcome {
    Ok(test(argument!(call, 0, Ip)).into())
}

fn is_link_local_multicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Private addresses count, as they do in Go.
fn is_global_unicast(address: &IpAddr) -> bool {
    let is_special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
    !is_special && !is_link_local_unicast(address) && *address != Ipv4Addr::BROADCAST
}

fn contains_ip(call: &Call<'_>) -> Outcome {
    let address = if let [_, Val::Ip(address)] = call.args { *address } else { parse_ip(call.text(1)?)? };
    Ok(argument!(call, 0, Cidr).contains(&address).into())
}

fn contains_cidr(call: &Call<'_>) -> Outcome {
    let network = if let [_, Val::Cidr(network)] = call.args { *network } else { parse_cidr(call.text(1)?)? };
    Ok(argument!(call, 0, Cidr).contains(&network).into())
}
