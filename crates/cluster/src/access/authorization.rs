//! Reads and checks the options of authorization.

use std::sync::Arc;
use std::time::Duration;

use coracle_registry::{AuthorizationWebhook, Authorizer, ReviewVersion};

use super::{Access, webhook_config};
use crate::Error;

impl Access {
    pub(crate) fn authorizers(&self) -> Result<Vec<Authorizer>, Error> {
        let (mut webhook, mut authorizers) = (self.webhook()?, Vec::new());
        let stated = Vec::from_iter(self.authorization_mode.iter().map(String::as_str));
        let modes = if stated.is_empty() { &["Node", "RBAC"] } else { &stated[..] };
        for (index, mode) in modes.iter().enumerate() {
            authorizers.push(match *mode {
                _ if modes[..index].contains(mode) => return Err(refusal(mode, "is given twice")),
                "Node" => Authorizer::Node,
                "RBAC" => Authorizer::Roles,
                "Webhook" => {
                    webhook.take().ok_or_else(|| refusal(mode, "needs --authorization-webhook-config-file"))?
                }
                "AlwaysAllow" => Authorizer::AllowAll,
                // Despite its name it has no opinion, so the next one is asked.
                "AlwaysDeny" => continue,
                _ => return Err(refusal(mode, "is not one of Node, RBAC, Webhook, AlwaysAllow and AlwaysDeny")),
            });
        }
        match webhook {
            Some(_) => Err(Error::new("--authorization-webhook-config-file needs Webhook in --authorization-mode")),
            None => Ok(authorizers),
        }
    }

    fn webhook(&self) -> Result<Option<Authorizer>, Error> {
        let version = match self.authorization_webhook_version.as_deref() {
            None | Some("v1beta1") => ReviewVersion::V1Beta1,
            Some("v1") => ReviewVersion::V1,
            Some(other) => {
                return Err(Error::new(format_args!(
                    "--authorization-webhook-version is v1 or v1beta1, not {other:?}"
                )));
            }
        };
        let allowed_for = self.authorization_webhook_cache_authorized_ttl.unwrap_or(Duration::from_secs(300));
        let refused_for = self.authorization_webhook_cache_unauthorized_ttl.unwrap_or(Duration::from_secs(30));
        let target = self.authorization_webhook_config_file.as_deref().map(webhook_config::read).transpose()?;
        Ok(target.map(|target| {
            Authorizer::Webhook(Arc::new(AuthorizationWebhook::new(target, version, allowed_for, refused_for)))
        }))
    }
}

fn refusal(mode: &str, why: &str) -> Error {
    Error::new(format_args!("the authorization mode {mode:?} {why}"))
}
