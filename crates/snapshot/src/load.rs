//! Reads and checks all of a snapshot, before any cluster is touched.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_api::networking::v1::{ServiceCIDR, shape};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Status, Value, json};
use coracle_registry::{LONGEST_LEAD, Registry, ServiceRanges, Staged};
use tokio::runtime::Handle;

use crate::copy::Adaptation;
use crate::format::Reader;
use crate::{Error, Origin};

const MAX_STORED_BYTES: u64 = 8 << 30;
const MAX_NOTES: usize = 1000;

pub struct Loaded {
    staged: Staged,
    clock_lead: Duration,
    notes: Vec<String>,
    service_ranges: Option<ServiceRanges>,
}

impl Loaded {
    /// Those that its cluster was started with, which also decide the IP families of new Services.
    pub fn service_ranges(&self) -> Option<ServiceRanges> {
        self.service_ranges.clone()
    }

    /// Puts it in the place of all that the cluster has, and says what was left out or changed.
    /// No controller may be running.
    pub async fn install(self, registry: &Registry) -> Result<Vec<String>, Status> {
        registry.replace_with(self.staged, self.clock_lead).await.map(|()| self.notes)
    }
}

pub async fn load(file: impl AsRef<[u8]> + Send + 'static) -> Result<Loaded, Error> {
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(stage(file.as_ref()))).await.map_err(Status::internal)?
}

async fn stage(file: &[u8]) -> Result<Loaded, Error> {
    let (heading, mut lines) = Reader::open(file)?;
    let clock_lead = Duration::from_millis(heading.clock_lead_milliseconds);
    if clock_lead > LONGEST_LEAD {
        return Err(Error::TooLarge("100 years for its clock's lead"));
    }
    let (mut staged, mut notes, mut unknown) = (Staged::new()?, Vec::new(), BTreeMap::<String, usize>::new());
    let (mut adaptation, mut size, mut number) = ((heading.origin == Origin::Copy).then(Adaptation::default), 0, 1);
    let mut service_ranges = None;
    while let Some(line) = lines.next_line()? {
        number += 1;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let damaged = |why: String| Error::Damaged(format!("line {number}: {why}"));
        let loose = json::parse(line).map_err(|why| damaged(why.to_string()))?;
        let text = |key| loose.get(key).and_then(Value::as_str);
        let Some((api_version, kind)) = text("apiVersion").zip(text("kind")) else {
            let note = text("note").ok_or_else(|| damaged("it is neither an object nor a note".into()))?;
            notes.extend((notes.len() < MAX_NOTES).then(|| brief(note).to_owned()));
            continue;
        };
        let Some(served) = staged.kind(TypeMeta { api_version, kind }) else {
            *unknown.entry(format!("{} {}", brief(api_version), brief(kind))).or_default() += 1;
            if unknown.len() > MAX_NOTES {
                return Err(Error::TooLarge("1,000 kinds that are not served"));
            }
            continue;
        };
        let mut object = Staged::conform(&served, &loose).map_err(damaged)?;
        if served.is::<shape::ServiceCIDR>() {
            service_ranges = service_ranges.or_else(|| default_ranges(&object));
        }
        if adaptation.as_mut().is_none_or(|adaptation| adaptation.keeps(&served, &mut object)) {
            size += staged.add(&served, object).await.map_err(damaged)? as u64;
        }
        if size > MAX_STORED_BYTES {
            return Err(Error::TooLarge("8 GiB of objects"));
        }
    }
    notes.extend(unknown.iter().map(|(kind, count)| format!("left out {count} of {kind}, which is not served")));
    if let Some(adaptation) = adaptation {
        notes.extend(adaptation.finish(&mut staged)?);
    }
    Ok(Loaded { staged, clock_lead, notes, service_ranges })
}

fn default_ranges(object: &Map) -> Option<ServiceRanges> {
    let ranges = Some(ServiceCIDR::of(object)).filter(|ranges| ranges.metadata().name() == "kubernetes")?;
    Vec::from_iter(ranges.spec().cidrs().texts()).join(",").parse().ok()
}

fn brief(text: &str) -> &str {
    &text[..text.floor_char_boundary(1024)]
}
