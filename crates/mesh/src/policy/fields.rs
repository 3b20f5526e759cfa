//! One field of an AuthorizationPolicy's rule, as ztunnel matches it.

use coracle_object::address;
use coracle_object::names::{dns_label, dns_subdomain};
use ipnet::IpNet;

use crate::wire::octets;
use crate::wire::security::{Account, Match, Pattern, Range, TextMatch};

/// What ztunnel knows of a connection.
#[derive(Clone, Copy)]
pub(super) enum Attribute {
    Principal,
    TrustDomain,
    Namespace,
    Account,
    SourceIp,
    DestinationIp,
    Port,
}

/// Why a field cannot be sent.
pub(super) enum Obstacle {
    Fault(String),
    Gap(&'static str),
}

const BEYOND_ZTUNNEL: Obstacle = Obstacle::Gap("ztunnel sees only identities, addresses and ports");

impl Attribute {
    /// For a field of a source or an operation. Also says whether the field excludes its values.
    pub(super) fn of_field(field: &str) -> Result<(Self, bool), Obstacle> {
        let attribute = match field {
            "principals" | "notPrincipals" => Self::Principal,
            "trustDomains" | "notTrustDomains" => Self::TrustDomain,
            "namespaces" | "notNamespaces" => Self::Namespace,
            "serviceAccounts" | "notServiceAccounts" => Self::Account,
            "ipBlocks" | "notIpBlocks" => Self::SourceIp,
            "ports" | "notPorts" => Self::Port,
            _ => return Err(BEYOND_ZTUNNEL),
        };
        Ok((attribute, field.starts_with("not")))
    }

    pub(super) fn of_condition(key: &str) -> Result<Self, Obstacle> {
        Ok(match key {
            "source.principal" => Self::Principal,
            "source.trustDomain" => Self::TrustDomain,
            "source.namespace" => Self::Namespace,
            "source.serviceAccount" => Self::Account,
            "source.ip" => Self::SourceIp,
            "destination.ip" => Self::DestinationIp,
            "destination.port" => Self::Port,
            _ => return Err(BEYOND_ZTUNNEL),
        })
    }

    /// Adds all of `values` to `all`, or else none of them. `namespace` is the policy's.
    pub(super) fn narrow(
        self,
        all: &mut Match,
        is_negated: bool,
        values: &[String],
        namespace: &str,
    ) -> Result<(), Obstacle> {
        let field = Field { is_negated, values };
        match self {
            Self::TrustDomain if !is_negated && !all.principals.is_empty() => {
                Err(Obstacle::Gap("ztunnel cannot match both principals and trust domains in one source"))
            }
            Self::TrustDomain => field.add([&mut all.principals, &mut all.not_principals], trust_domain),
            Self::Principal => field.add([&mut all.principals, &mut all.not_principals], principal),
            Self::Namespace => field.add([&mut all.namespaces, &mut all.not_namespaces], source_namespace),
            Self::Account => field.add([&mut all.accounts, &mut all.not_accounts], |name| account(name, namespace)),
            Self::SourceIp => field.add([&mut all.source_ips, &mut all.not_source_ips], range),
            Self::DestinationIp => field.add([&mut all.destination_ips, &mut all.not_destination_ips], range),
            Self::Port => field.add([&mut all.ports, &mut all.not_ports], |text| {
                port(text).ok_or_else(|| fault(text, "is no port from 1 to 65535"))
            }),
        }
    }
}

struct Field<'a> {
    is_negated: bool,
    values: &'a [String],
}

impl Field<'_> {
    fn add<T>(
        &self,
        [wanted, unwanted]: [&mut Vec<T>; 2],
        parse: impl Fn(&str) -> Result<T, Obstacle>,
    ) -> Result<(), Obstacle> {
        let parsed: Vec<T> = self.values.iter().map(|value| parse(value)).collect::<Result<_, _>>()?;
        if self.is_negated { unwanted } else { wanted }.extend(parsed);
        Ok(())
    }
}

fn fault(value: &str, why: &str) -> Obstacle {
    Obstacle::Fault(format!("{value:?} {why}"))
}

fn text(value: &str) -> Result<TextMatch, Obstacle> {
    let pattern = match (value.strip_prefix('*'), value.strip_suffix('*'), value.matches('*').count()) {
        _ if value.is_empty() => return Err(fault(value, "names nothing")),
        (Some(""), ..) => Pattern::Present(()),
        (Some(end), _, 1) => Pattern::Suffix(end.into()),
        (_, Some(start), 1) => Pattern::Prefix(start.into()),
        (_, _, 0) => Pattern::Exact(value.into()),
        _ => return Err(fault(value, "would never match, since a * can stand only first or last")),
    };
    Ok(TextMatch { pattern: Some(pattern) })
}

fn principal(value: &str) -> Result<TextMatch, Obstacle> {
    if value.starts_with("spiffe://") {
        return Err(fault(value, "would never match, since a principal is written without spiffe://"));
    }
    let is_whole = matches!(
        Vec::from_iter(value.split('/'))[..],
        [domain, "ns", namespace, "sa", name] if !domain.is_empty() && is_account(namespace, name)
    );
    if !is_whole && !value.contains('*') {
        return Err(fault(value, "would never match, since a principal is DOMAIN/ns/NAMESPACE/sa/ACCOUNT"));
    }
    text(value)
}

fn source_namespace(value: &str) -> Result<TextMatch, Obstacle> {
    if dns_label(value).is_err() && !value.contains('*') {
        return Err(fault(value, "would never match, since no namespace can have that name"));
    }
    text(value)
}

fn is_account(namespace: &str, name: &str) -> bool {
    dns_label(namespace).is_ok() && dns_subdomain(name).is_ok()
}

/// A principal starts with its trust domain.
fn trust_domain(value: &str) -> Result<TextMatch, Obstacle> {
    match text(value)?.pattern {
        Some(Pattern::Exact(domain)) => Ok(TextMatch { pattern: Some(Pattern::Prefix(domain + "/")) }),
        Some(Pattern::Suffix(_)) => Err(Obstacle::Gap("ztunnel cannot match the end of a trust domain")),
        pattern => Ok(TextMatch { pattern }),
    }
}

fn account(value: &str, own_namespace: &str) -> Result<Account, Obstacle> {
    let (namespace, name) = value.split_once('/').unwrap_or((own_namespace, value));
    if !is_account(namespace, name) {
        return Err(fault(value, "is neither NAME nor NAMESPACE/NAME"));
    }
    Ok(Account { namespace: namespace.into(), name: name.into() })
}

fn range(value: &str) -> Result<Range, Obstacle> {
    let range = address_or_range(value).ok_or_else(|| fault(value, "is no IP address or range"))?;
    Ok(Range { address: octets(range.network()), length: range.prefix_len().into() })
}

pub(crate) fn address_or_range(text: &str) -> Option<IpNet> {
    address::cidr(text).or_else(|| address::ip(text).map(IpNet::from))
}

pub(super) fn port(text: &str) -> Option<u32> {
    text.parse().ok().filter(|port| (1..=65535).contains(port))
}
