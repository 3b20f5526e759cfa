//! The devices that a driver has published, and which of them some selectors choose.

use std::cell::OnceCell;
use std::sync::Arc;

use coracle_api::resource::v1::{self, shape::ResourceSlice};
use coracle_cel::{Attribute, Bindings, Budget, Environment, Program, limits};
use coracle_object::{Text, Value, text};
use coracle_policy::placement::NodeSelector;
use coracle_registry::Summary;
use foldhash::HashMap;
use parking_lot::Mutex;

/// How many lists of selectors a slice remembers its answers to.
const REMEMBERED: usize = 64;

/// For each device, whether it is chosen.
type Selection = Result<Arc<[bool]>, String>;

pub(super) struct Slice {
    pub(super) driver: Text,
    pub(super) pool: Text,
    pub(super) generation: i64,
    /// How many slices its pool has when that is complete.
    pub(super) pool_size: i64,
    /// Empty unless its devices are one node's.
    pub(super) node: Text,
    pub(super) reach: Option<NodeSelector>,
    pub(super) devices: Vec<Device>,
    /// Claims from one template all ask the same, and so share these.
    selections: Mutex<HashMap<Arc<[Text]>, Selection>>,
}

pub(super) struct Device {
    pub(super) id: Text,
    pub(super) name: Text,
    /// Each under its full name, `domain/name`.
    attributes: Vec<(Text, Attribute)>,
    capacity: Vec<(Text, Attribute)>,
}

pub(super) fn device_id(driver: &str, pool: &str, name: &str) -> Text {
    text!("{driver}/{pool}/{name}")
}

impl Summary for Slice {
    type Shape = ResourceSlice;

    fn of(slice: v1::ResourceSlice<'_>) -> Self {
        let (spec, driver, pool) = (slice.spec(), *slice.spec().driver(), slice.spec().pool());
        let in_full = |name: &str| if name.contains('/') { name.into() } else { text!("{driver}/{name}") };
        let attribute = |value: v1::DeviceAttribute<'_>| {
            let texts = value
                .string()
                .map(|it| Attribute::Text(it.into()))
                .or(value.version().map(|it| Attribute::Version(it.into())));
            value.int().map(Attribute::Int).or(value.bool().map(Attribute::Bool)).or(texts)
        };
        let device = |device: v1::Device<'_>| Device {
            id: device_id(driver, &pool.name(), &device.name()),
            name: device.name().get().into(),
            attributes: device
                .attributes()
                .iter()
                .filter_map(|(name, it)| Some((in_full(name), attribute(it)?)))
                .collect(),
            capacity: device
                .capacity()
                .iter()
                .map(|(name, it)| (in_full(name), Attribute::Quantity(*it.value())))
                .collect(),
        };
        Self {
            driver: driver.into(),
            pool: pool.name().get().into(),
            generation: *pool.generation(),
            pool_size: *pool.resource_slice_count(),
            node: spec.node_name().unwrap_or_default().into(),
            reach: spec.node_selector().map(NodeSelector::of),
            devices: spec.devices().iter().map(device).collect(),
            selections: Mutex::default(),
        }
    }
}

impl Device {
    pub(super) fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find_map(|(own, value)| (own == name).then_some(value))
    }
}

/// CEL expressions that must all hold of a device.
pub(super) struct Selectors {
    sources: Arc<[Text]>,
    /// Compiled only if some slice has not been asked before.
    programs: OnceCell<Result<Vec<Program>, String>>,
}

impl<'a> FromIterator<v1::DeviceSelector<'a>> for Selectors {
    fn from_iter<I: IntoIterator<Item = v1::DeviceSelector<'a>>>(selectors: I) -> Self {
        let sources = selectors.into_iter().map(|selector| selector.cel().or_blank().expression().get().into());
        Self { sources: sources.collect(), programs: OnceCell::new() }
    }
}

impl Selectors {
    pub(super) fn choose_from(&self, slice: &Slice) -> Selection {
        let mut selections = slice.selections.lock();
        if selections.len() > REMEMBERED {
            selections.clear();
        }
        let select = || slice.devices.iter().map(|device| self.hold_of(device, &slice.driver)).collect();
        selections.entry(self.sources.clone()).or_insert_with(select).clone()
    }

    fn hold_of(&self, device: &Device, driver: &str) -> Result<bool, String> {
        let programs = self.programs.get_or_init(|| {
            let environment = Environment::for_devices();
            self.sources
                .iter()
                .map(|it| environment.compile(it).map_err(|flaw| format!("CEL compile error: {flaw}")))
                .collect()
        });
        let bindings = Bindings::new().with_device(driver, &device.attributes, &device.capacity);
        for program in programs.as_ref()? {
            match program.eval(&bindings, &mut Budget::new(limits::EXPRESSION_COST)) {
                Ok(Value::Bool(true)) => {}
                Ok(Value::Bool(false)) => return Ok(false),
                Ok(_) => return Err(format!("a selector gave no boolean for device {}", device.id)),
                Err(flaw) => return Err(format!("CEL runtime error: {flaw}, for device {}", device.id)),
            }
        }
        Ok(true)
    }
}
