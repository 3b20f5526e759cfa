//! Every plugin that upstream knows, and which of them a cluster runs.

use super::Plugin;
use super::certificates::{CertificateApproval, CertificateSigning, CertificateSubjectRestriction};
use super::claim_resize::ClaimResize;
use super::default_classes::{DefaultIngressClass, DefaultStorageClass};
use super::default_toleration_seconds::DefaultTolerationSeconds;
use super::extension::{MutatingWebhooks, Policies, ValidatingWebhooks};
use super::limit_ranger::LimitRanger;
use super::namespace_lifecycle::NamespaceLifecycle;
use super::node_restriction::NodeRestriction;
use super::node_taint::TaintNewNodes;
use super::owner_references::OwnerPermissions;
use super::pod_security::PodSecurity;
use super::priority::Priority;
use super::resource_quota::ResourceQuotas;
use super::runtime_class::RuntimeClasses;
use super::service_account::ServiceAccounts;
use super::storage_protection::StorageProtection;

type Make = fn() -> Box<dyn Plugin>;

#[derive(Clone, Copy)]
enum Standing {
    On(Make),
    Off(Make),
    Lacking,
}

use Standing::{Lacking, Off, On};

/// In the order that they run.
const PLUGINS: [(&str, Standing); 36] = [
    ("AlwaysAdmit", Lacking),
    ("NamespaceAutoProvision", Lacking),
    ("NamespaceLifecycle", On(|| Box::new(NamespaceLifecycle))),
    ("NamespaceExists", Lacking),
    ("LimitPodHardAntiAffinityTopology", Lacking),
    ("LimitRanger", On(|| Box::new(LimitRanger))),
    ("ServiceAccount", On(|| Box::new(ServiceAccounts))),
    ("NodeRestriction", On(|| Box::new(NodeRestriction))),
    ("TaintNodesByCondition", On(|| Box::new(TaintNewNodes))),
    ("AlwaysPullImages", Lacking),
    ("ImagePolicyWebhook", Lacking),
    ("PodSecurity", On(|| Box::new(PodSecurity))),
    ("PodNodeSelector", Lacking),
    ("Priority", On(|| Box::new(Priority))),
    ("DefaultTolerationSeconds", On(|| Box::new(DefaultTolerationSeconds))),
    ("PodTolerationRestriction", Lacking),
    ("EventRateLimit", Lacking),
    ("ExtendedResourceToleration", Lacking),
    ("DefaultStorageClass", On(|| Box::new(DefaultStorageClass))),
    ("StorageObjectInUseProtection", On(|| Box::new(StorageProtection))),
    ("OwnerReferencesPermissionEnforcement", Off(|| Box::new(OwnerPermissions))),
    ("PersistentVolumeClaimResize", On(|| Box::new(ClaimResize))),
    ("RuntimeClass", On(|| Box::new(RuntimeClasses))),
    ("CertificateApproval", On(|| Box::new(CertificateApproval))),
    ("CertificateSigning", On(|| Box::new(CertificateSigning))),
    ("ClusterTrustBundleAttest", Lacking),
    ("CertificateSubjectRestriction", On(|| Box::new(CertificateSubjectRestriction))),
    ("DefaultIngressClass", On(|| Box::new(DefaultIngressClass))),
    ("DenyServiceExternalIPs", Lacking),
    ("PodTopologyLabels", Lacking),
    ("MutatingAdmissionPolicy", Lacking),
    ("MutatingAdmissionWebhook", On(|| Box::<MutatingWebhooks>::default())),
    ("ValidatingAdmissionPolicy", On(|| Box::<Policies>::default())),
    ("ValidatingAdmissionWebhook", On(|| Box::<ValidatingWebhooks>::default())),
    ("ResourceQuota", On(|| Box::<ResourceQuotas>::default())),
    ("AlwaysDeny", Lacking),
];

/// How the plugins that run differ from the default ones.
#[derive(Clone, Debug, Default)]
pub struct AdmissionPlugins {
    enabled: Vec<&'static str>,
    disabled: Vec<&'static str>,
}

impl AdmissionPlugins {
    /// Each list has upstream's names, with commas between them.
    pub fn choose(enable: &str, disable: &str) -> Result<Self, String> {
        let (enabled, disabled) = (look_up(enable)?, look_up(disable)?);
        for (name, standing) in PLUGINS.into_iter().filter(|(name, _)| enabled.contains(name)) {
            if disabled.contains(&name) {
                return Err(format!("the admission plugin {name} is both enabled and disabled"));
            } else if matches!(standing, Lacking) {
                return Err(format!("coracle does not have the admission plugin {name}, so it cannot be enabled"));
            }
        }
        Ok(Self { enabled, disabled })
    }

    pub(crate) fn make(&self) -> Vec<Box<dyn Plugin>> {
        let chosen = PLUGINS.into_iter().filter_map(|(name, standing)| match standing {
            On(make) => (!self.disabled.contains(&name)).then(make),
            Off(make) => self.enabled.contains(&name).then(make),
            Lacking => None,
        });
        chosen.collect()
    }
}

fn look_up(list: &str) -> Result<Vec<&'static str>, String> {
    let known = |wanted| {
        let name = PLUGINS.into_iter().map(|(name, _)| name).find(|name| *name == wanted);
        name.ok_or_else(|| format!("Kubernetes 1.34 has no admission plugin {wanted:?}"))
    };
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(known).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_that_is_lacking_can_be_disabled_but_not_enabled() {
        let count = |enable, disable| AdmissionPlugins::choose(enable, disable).map(|chosen| chosen.make().len());
        let usual = count("", "").unwrap();
        assert_eq!(count("Priority,OwnerReferencesPermissionEnforcement", "AlwaysDeny,"), Ok(usual + 1));
        assert_eq!(count("", "ServiceAccount, Priority"), Ok(usual - 2));
        for (enable, disable, named) in
            [("AlwaysDeny", "", "AlwaysDeny"), ("", "Typo", "Typo"), ("Priority", "Priority", "both")]
        {
            assert!(count(enable, disable).unwrap_err().contains(named));
        }
    }
}
