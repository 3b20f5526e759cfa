use std::collections::BTreeMap;

use coracle_object::{Text, text};

/// Who is asking.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub name: Text,
    pub uid: Text,
    pub groups: Vec<Text>,
    pub extra: BTreeMap<Text, Vec<Text>>,
}

impl User {
    /// Its members may do anything, whatever the roles say.
    pub const MASTERS: &str = "system:masters";
    pub const AUTHENTICATED: &str = "system:authenticated";
    pub const UNAUTHENTICATED: &str = "system:unauthenticated";
    pub const ANONYMOUS: &str = "system:anonymous";
    /// The extra that tells one of a user's credentials from another.
    pub const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

    /// Someone who has proved who they are, and so is also in [`User::AUTHENTICATED`].
    pub fn authenticated<'a>(name: &str, groups: impl IntoIterator<Item = &'a str>) -> Self {
        let mut user =
            Self { name: name.into(), groups: groups.into_iter().map(Text::new).collect(), ..Self::default() };
        if !user.is_in(Self::AUTHENTICATED) && !user.is_in(Self::UNAUTHENTICATED) {
            user.groups.push(if name == Self::ANONYMOUS { Self::UNAUTHENTICATED } else { Self::AUTHENTICATED }.into());
        }
        user
    }

    pub fn anonymous() -> Self {
        Self::authenticated(Self::ANONYMOUS, [])
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:serviceaccounts", &text!("system:serviceaccounts:{namespace}")];
        Self::authenticated(&text!("system:serviceaccount:{namespace}:{name}"), groups)
    }

    /// The namespace and name of the service account that this user is, if it is one.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        self.name.strip_prefix("system:serviceaccount:")?.split_once(':')
    }

    /// The name of the node whose kubelet this user is, if it is one. The name may be empty.
    pub fn as_node(&self) -> Option<&str> {
        self.name.strip_prefix("system:node:").filter(|_| self.is_in("system:nodes"))
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }
}
