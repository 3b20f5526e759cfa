//! Takes custom objects from the version that they are stored in to the one that is asked for, and back.

use std::sync::Arc;

use coracle_api::AnyObjectDraft;
use coracle_kinds::custom::CustomType;
use coracle_kinds::{Rules, Type};
use coracle_object::{Map, Oddities, Status, ToText};
use coracle_store::Object;
use parking_lot::Mutex;

use super::{Body, Custom};
use crate::codec::unreadable;
use crate::{Registry, Served};

/// One call to a webhook takes objects until they are this large together.
const BATCH_BYTES: usize = 1 << 20;

/// What webhooks have made of an object, each stamped for its version. The newest is last.
#[derive(Default)]
struct Converted(Mutex<Vec<Arc<Object>>>);

impl Converted {
    fn find(&self, served: &Served) -> Option<Arc<Object>> {
        self.0.lock().iter().find(|known| served.is_exact(known)).cloned()
    }

    /// There is room for each of a kind's `versions` twice, since requests outlast a change to its definition.
    fn keep(&self, served: &Served, converted: Object, versions: usize) {
        let mut all = self.0.lock();
        all.retain(|known| !served.is_exact(known));
        if all.len() >= 2 * versions {
            all.remove(0);
        }
        all.push(Arc::new(converted));
    }
}

/// The object as one of `type_`, without what that has no place for.
pub(super) fn relabeled(mut object: Map, type_: &CustomType) -> Result<Map, Status> {
    let type_ = Type::Custom(type_.clone());
    type_.label(&mut object);
    type_.conform(&object.into(), &mut Oddities::default()).map_err(Status::internal)
}

impl Custom {
    /// In the version that it was stored in, as that version's schema now has it.
    fn as_stored(&self, stored: &Object) -> Result<Map, Status> {
        let body = Body::read(stored.body()).map_err(|cause| unreadable(stored, cause))?;
        let gone = || {
            Status::internal(format_args!("request to convert CR from an invalid group/version: {}", body.api_version))
        };
        let version = self.version(body.api_version).ok_or_else(gone)?;
        let mut object = relabeled(body.to_map().map_err(|cause| unreadable(stored, cause))?, version)?;
        version.default(&mut object);
        Ok(object)
    }

    fn needs_webhook(&self, stored: &Object) -> bool {
        self.has_webhook() && Body::read(stored.body()).is_ok_and(|body| self.type_.api_version() != body.api_version)
    }

    /// The object in this version, without its resourceVersion.
    pub(crate) fn decode(&self, served: &Served, stored: &Object) -> Result<Map, Status> {
        if served.is_exact(stored) {
            return Body::read(stored.body()).and_then(|body| body.to_map()).map_err(|cause| unreadable(stored, cause));
        }
        if self.needs_webhook(stored) {
            let unasked = || Status::internal(format_args!("{stored:?} has not been through its conversion webhook"));
            return self.decode(served, &*stored.memo(Converted::default).find(served).ok_or_else(unasked)?);
        }
        let object = self.as_stored(stored)?;
        let is_there =
            object.get("apiVersion").is_some_and(|version| *version == self.type_.api_version().clone().into());
        if is_there { Ok(object) } else { relabeled(object, &self.type_) }
    }
}

impl Registry {
    /// Readies objects to be decoded and shown in the version that `served` is. Only a conversion webhook makes that
    /// necessary. Its answers are kept with each object, so every list and watch shares one.
    pub async fn present<'a>(
        &self,
        served: &Served,
        objects: impl IntoIterator<Item = &'a Arc<Object>>,
    ) -> Result<(), Status> {
        let Some(custom) = served.custom.as_ref().filter(|custom| custom.has_webhook()) else { return Ok(()) };
        let is_due = |object: &&Arc<Object>| {
            custom.needs_webhook(object) && object.memo(Converted::default).find(served).is_none()
        };
        let mut due: Vec<_> = objects.into_iter().filter(is_due).collect();
        if due.is_empty() {
            return Ok(());
        }
        crate::outward::note_call();
        let _turn = custom.turn.lock().await;
        due.retain(is_due);
        let mut rest = &due[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let is_full = |object: &&Arc<Object>| {
                bytes += object.body().len();
                bytes > BATCH_BYTES
            };
            let batch;
            (batch, rest) = rest.split_at(rest.iter().position(is_full).unwrap_or(rest.len()).max(1));
            self.present_anew(served, custom, batch).await?;
        }
        Ok(())
    }

    /// [`Registry::present`] for a request about one object, for which upstream asks the webhook each time.
    pub async fn present_one(&self, served: &Served, object: &Arc<Object>) -> Result<(), Status> {
        match served.custom.as_ref().filter(|custom| custom.needs_webhook(object)) {
            Some(custom) => Box::pin(self.present_anew(served, custom, &[object])).await,
            None => Ok(()),
        }
    }

    async fn present_anew(&self, served: &Served, custom: &Custom, objects: &[&Arc<Object>]) -> Result<(), Status> {
        let read = |stored: &&Arc<Object>| {
            let mut object = custom.as_stored(stored)?;
            let version = (stored.revision() > 0).then(|| stored.revision().to_smolstr());
            AnyObjectDraft::over(&mut object).metadata().resource_version().set(version);
            Ok(object)
        };
        let sent: Vec<Map> = objects.iter().map(read).collect::<Result<_, Status>>()?;
        for (stored, mut object) in objects.iter().zip(self.review(custom, &sent, &custom.type_).await?) {
            stored.memo(Converted::default).keep(served, served.encode(&mut object), custom.versions.len());
        }
        Ok(())
    }

    /// An object as the rules of `from` have it, as those of `to` would. Both are versions of one kind. A built-in
    /// kind has one set of rules for all its versions.
    pub(crate) async fn convert(&self, from: &Served, object: &Map, to: &Served) -> Result<Map, Status> {
        match from.custom.as_ref().zip(to.custom.as_ref()).filter(|_| from.type_ != to.type_) {
            Some((from, to)) if from.has_webhook() => {
                Ok(Box::pin(self.review(from, std::slice::from_ref(object), &to.type_))
                    .await?
                    .pop()
                    .unwrap_or_default())
            }
            Some((_, to)) => relabeled(object.clone(), &to.type_),
            None => Ok(object.clone()),
        }
    }

    /// What is to be written for `object`, whose resourceVersion this may clear.
    pub(crate) async fn to_storage(&self, served: &Served, object: &mut Map) -> Result<Object, Status> {
        let Some(custom) = &served.custom else { return Ok(served.encode(object)) };
        let storage = custom.storage.as_deref().unwrap_or(served);
        let mut converted = self.convert(served, object, storage).await?;
        let is_exact = storage.custom.as_ref().is_some_and(|kept| !kept.type_.lacks_defaults(&converted));
        Ok(storage.encode_as(&mut converted, is_exact))
    }
}
