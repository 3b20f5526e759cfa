use coracle_api::core::v1::{ServiceAccount, ServiceAccountDraft, shape};
use coracle_object::names;

use crate::shared::metadata::validate_metadata;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Warnings};

const ENFORCE_MOUNTABLE_SECRETS: &str = "kubernetes.io/enforce-mountable-secrets";

pub(super) struct ServiceAccounts;

impl Strategy for ServiceAccounts {
    type Shape = shape::ServiceAccount;

    const RESOURCE: Resource =
        Resource { short_names: &["sa"], returns_deleted: true, ..Resource::namespaced("serviceaccounts") };

    /// Its secrets are in its own namespace, so only their names count.
    fn prepare_create(&self, account: &mut ServiceAccountDraft, _: &Context<'_>) {
        for secret in account.secrets().iter_mut() {
            secret.as_map_mut().retain(|field, _| field == "name");
        }
    }

    fn prepare_update(&self, account: &mut ServiceAccountDraft, _: ServiceAccount<'_>, context: &Context<'_>) {
        self.prepare_create(account, context);
    }

    fn validate(&self, account: ServiceAccount<'_>, problems: &mut Problems) {
        validate_metadata(account.metadata(), names::dns_subdomain, problems);
    }

    fn warn(&self, account: ServiceAccount<'_>, old: Option<ServiceAccount<'_>>, warnings: &mut Warnings) {
        let is_new = !old.is_some_and(|old| old.metadata().annotations().contains_key(ENFORCE_MOUNTABLE_SECRETS));
        if is_new && let Some(annotation) = account.metadata().annotations().get(ENFORCE_MOUNTABLE_SECRETS) {
            warnings.about(annotation, "deprecated in v1.32+; keep secrets apart by namespace instead");
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let count = |account: ServiceAccount<'_>| account.secrets().len() as i64;
        vec![
            Column::name(),
            Column::integer("Secrets", "How many secrets it lists.", count).declared_as("string"),
            Column::age(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn its_secrets_keep_only_their_names() {
        let (trial, text) = (Trial::of(ServiceAccounts), "{secrets: [{name: s, namespace: other}, {uid: u}]}");
        assert_eq!(trial.create(text).at("secrets"), r#"[{"name":"s"},{}]"#);
        assert_eq!(trial.update("", text).at("secrets"), r#"[{"name":"s"},{}]"#);
        assert_eq!(trial.row(text), "a | 2 | <unknown>");
    }

    #[test]
    fn the_deprecated_annotation_is_warned_of_once() {
        let text = "{metadata: {annotations: {kubernetes.io/enforce-mountable-secrets: 'true'}}}";
        let trial = Trial::of(ServiceAccounts);
        let outcomes = [trial.create(text), trial.update("", text), trial.update(text, text), trial.create("")];
        assert_eq!(outcomes.map(|outcome| outcome.warnings.len()), [1, 1, 0, 0]);
    }
}
