//! Whether a connection matches what ztunnel was sent, by the rules that `wire/security.rs` states.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::names::Identity;
use crate::wire::from_octets;
use crate::wire::security::{Account, Authorization, Clause, Match, Pattern, Range, TextMatch};

pub(super) struct Connection<'a> {
    /// `None` for plaintext.
    pub(super) identity: Option<Identity<'a>>,
    pub(super) source: Option<IpAddr>,
    pub(super) destination: Option<IpAddr>,
    pub(super) port: u32,
}

impl Connection<'_> {
    /// The place of the first rule that it matches.
    pub(super) fn rule_in(&self, policy: &Authorization) -> Option<usize> {
        let meets = |Clause { matches }: &Clause| matches.is_empty() || matches.iter().any(|all| self.meets(all));
        policy.rules.iter().position(|rule| rule.clauses.iter().all(meets))
    }

    fn meets(&self, all: &Match) -> bool {
        let (principal, namespace) = self.identity.map(|it| (it.to_string(), it.namespace)).unzip();
        let is_own = |Account { namespace, name }: &Account| self.identity == Some(Identity::new(namespace, name));
        *all != Match::default()
            && holds(&all.principals, &all.not_principals, |pattern| fits(pattern, principal.as_deref()))
            && holds(&all.namespaces, &all.not_namespaces, |pattern| fits(pattern, namespace))
            && holds(&all.accounts, &all.not_accounts, is_own)
            && holds(&all.source_ips, &all.not_source_ips, |range| covers(range, self.source))
            && holds(&all.destination_ips, &all.not_destination_ips, |range| covers(range, self.destination))
            && holds(&all.ports, &all.not_ports, |port| *port == self.port)
    }
}

fn holds<T>(wanted: &[T], unwanted: &[T], test: impl Fn(&T) -> bool) -> bool {
    (wanted.is_empty() || wanted.iter().any(&test)) && !unwanted.iter().any(test)
}

fn fits(TextMatch { pattern }: &TextMatch, text: Option<&str>) -> bool {
    pattern.as_ref().zip(text).is_some_and(|(pattern, text)| match pattern {
        Pattern::Exact(whole) => text == whole,
        Pattern::Prefix(start) => text.starts_with(start),
        Pattern::Suffix(end) => text.ends_with(end),
        Pattern::Present(()) => true,
    })
}

fn covers(Range { address: start, length }: &Range, address: Option<IpAddr>) -> bool {
    let range = from_octets(start).and_then(|start| IpNet::new(start, u8::try_from(*length).ok()?).ok());
    range.zip(address).is_some_and(|(range, address)| range.contains(&address))
}
