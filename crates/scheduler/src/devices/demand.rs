//! What the claims that have no devices yet ask for, as one list of requests.

use coracle_api::resource::v1::shape::{DeviceClass, ResourceClaim};
use coracle_api::resource::v1::{self, DeviceSubRequest};
use coracle_object::{Text, text};
use coracle_registry::Stored;

use super::slice::Selectors;

/// How many devices one claim can have.
pub(super) const MOST_PER_CLAIM: usize = 32;
/// How many requests and how many devices are allocated for one pod, which bounds the depth of the search.
pub(super) const MOST_PER_POD: usize = 256;

#[derive(Default)]
pub(super) struct Demand {
    pub(super) claims: Vec<Stored<ResourceClaim>>,
    pub(super) requests: Vec<Request>,
}

pub(super) struct Request {
    /// An index into the claims.
    pub(super) claim: usize,
    pub(super) name: Text,
    pub(super) is_admin: bool,
    /// The first that can be met is taken.
    pub(super) alternatives: Vec<Alternative>,
}

pub(super) struct Alternative {
    /// The request's name, or `request/subrequest`.
    pub(super) name: Text,
    pub(super) class: Stored<DeviceClass>,
    pub(super) selectors: Selectors,
    /// `None` for all that the selectors choose.
    pub(super) count: Option<usize>,
    /// Each constraint of its claim that applies to it, by number, with the attribute that must match.
    pub(super) constraints: Vec<(usize, Text)>,
}

impl Demand {
    pub(super) fn add(
        &mut self,
        stored: Stored<ResourceClaim>,
        mut class: impl FnMut(&str) -> Option<Stored<DeviceClass>>,
    ) -> Result<(), String> {
        let (claim, mut least) = (stored.decode(), 0_usize);
        let wanted = claim.view().spec().devices();
        for request in wanted.requests().iter() {
            let own = Text::new(*request.name());
            let exact = request.exactly().map(|exact| (own.clone(), exact.cast()));
            let listed = request.first_available().iter().map(|each| (text!("{own}/{}", each.name()), each));
            let alternative = |(name, asked): (Text, DeviceSubRequest<'_>)| {
                let class = class(&asked.device_class_name()).ok_or_else(|| {
                    format!("request {name}: device class {} does not exist", asked.device_class_name())
                })?;
                Ok(Alternative::of(name, &own, asked, class, wanted))
            };
            let alternatives: Vec<_> =
                exact.into_iter().chain(listed).map(alternative).collect::<Result<_, String>>()?;
            let request = Request {
                claim: self.claims.len(),
                is_admin: request.exactly().or_blank().admin_access() == Some(true),
                name: own,
                alternatives,
            };
            least = least.saturating_add(request.least());
            self.requests.push(request);
        }
        if least > MOST_PER_CLAIM {
            return Err(format!("resourceclaim {:?} asks for more than {MOST_PER_CLAIM} devices", stored.name()));
        }
        if self.requests.iter().map(Request::least).sum::<usize>() > MOST_PER_POD {
            return Err(format!("a pod can be allocated at most {MOST_PER_POD} devices"));
        }
        self.claims.push(stored);
        Ok(())
    }
}

impl Request {
    /// The fewest devices that could meet it.
    pub(super) fn least(&self) -> usize {
        self.alternatives.iter().map(|alternative| alternative.count.unwrap_or(1)).min().unwrap_or(0).max(1)
    }
}

impl Alternative {
    fn of(
        name: Text,
        request: &str,
        asked: DeviceSubRequest<'_>,
        class: Stored<DeviceClass>,
        claim: v1::DeviceClaim<'_>,
    ) -> Self {
        let constraints = claim.constraints().iter().enumerate().filter_map(|(number, constraint)| {
            let named = constraint.requests();
            let applies = named.is_empty() || named.contains(request) || named.contains(&name);
            Some((number, constraint.match_attribute().filter(|_| applies)?.into()))
        });
        Self {
            selectors: class.view().spec().selectors().iter().chain(asked.selectors().iter()).collect(),
            count: (asked.allocation_mode() != "All").then(|| asked.count().get().try_into().unwrap_or(usize::MAX)),
            constraints: constraints.collect(),
            name,
            class,
        }
    }
}
