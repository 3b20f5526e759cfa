//! Field ownership looks at an object in each version that has an owner, and cannot wait for a webhook. So it is run
//! again until it asks for no conversion that is not already known.

use coracle_api::AnyObject;
use coracle_kinds::Type;
use coracle_merge::Versions;
use coracle_object::schema::Record;
use coracle_object::{Map, Status, Text};
use parking_lot::Mutex;

use super::Custom;
use crate::{Registry, Served};

#[derive(PartialEq)]
struct Question {
    object: Map,
    to: Text,
}

/// The versions of a custom kind, for one write.
struct Replay<'a> {
    custom: &'a Custom,
    answered: Vec<(Question, Map)>,
    /// The first that had no answer. Any after it may rest on a wrong one.
    open: Mutex<Option<Question>>,
}

impl Versions for Replay<'_> {
    fn record(&self, api_version: &str) -> Option<&Record> {
        self.custom.version(api_version).map(|version| version.record())
    }

    fn convert(&self, object: &Map, from: &str, to: &str) -> Map {
        let labeled = |api_version| {
            let mut object = object.clone();
            if let Some(version) = self.custom.version(api_version) {
                Type::Custom(version.clone()).label(&mut object);
            }
            object
        };
        if self.custom.has_webhook() && !AnyObject::of(object).metadata().is_blank() {
            let question = Question { object: labeled(from), to: to.into() };
            match self.answered.iter().find(|(asked, _)| *asked == question) {
                Some((_, answer)) => return answer.clone(),
                None => drop(self.open.lock().get_or_insert(question)),
            }
        }
        labeled(to)
    }

    fn replicas_path(&self, api_version: &str) -> Option<&[Text]> {
        self.custom.version(api_version)?.replicas_path()
    }
}

impl Registry {
    /// Runs `work` with the versions of `served`. If a webhook fails and that is not `fatal`, its versions are taken
    /// to be alike, so that an object can still be written in its storage version.
    pub(crate) async fn with_versions<T>(
        &self,
        served: &Served,
        is_fatal: bool,
        work: impl Fn(Option<&dyn Versions>) -> Result<T, Status>,
    ) -> Result<T, Status> {
        let Some(custom) = &served.custom else { return work(served.family.as_ref().map(|family| family as _)) };
        let mut replay = Replay { custom, answered: Vec::new(), open: Mutex::default() };
        loop {
            let result = work(Some(&replay));
            let Some(question) = replay.open.get_mut().take() else { return result };
            let Some(to) = custom.version(&question.to) else { return result };
            match Box::pin(self.review(custom, std::slice::from_ref(&question.object), to)).await {
                Ok(mut answer) => replay.answered.push((question, answer.pop().unwrap_or_default())),
                Err(failure) => return if is_fatal { Err(failure) } else { result },
            }
        }
    }
}
