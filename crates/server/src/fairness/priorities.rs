//! The stored FlowSchemas and priority levels, ready for use. Nothing is told of a change and nothing ticks: whoever
//! asks first brings them up to date.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::flowcontrol::v1::shape::{FlowSchema, PriorityLevelConfiguration};
use coracle_metrics::{Metric, Page};
use coracle_object::Text;
use coracle_policy::User;
use coracle_policy::rbac::Access;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::Revision;
use foldhash::HashMap;
use http::HeaderValue;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::time::Instant;

use super::borrowing::{Allowance, Claim, allot};
use super::class::{Class, Tally};
use super::level::{Level, Terms};
use super::rules;

/// Each is a schema and a level. What they say is fixed, and holds even if they have been deleted.
const EXEMPT: &str = "exempt";
const CATCH_ALL: &str = "catch-all";
const CATCH_ALL_SHARES: i32 = 5;

/// How often seats are lent and taken back.
const PERIOD: Duration = Duration::from_secs(10);

const NOMINAL: Metric = Metric("apiserver_flowcontrol_nominal_limit_seats", "A level's own share of the seats");
const LOWER: Metric = Metric("apiserver_flowcontrol_lower_limit_seats", "The seats that a level never lends");
const UPPER: Metric = Metric("apiserver_flowcontrol_upper_limit_seats", "The most seats that a level may have");
const CURRENT: Metric = Metric("apiserver_flowcontrol_current_limit_seats", "The seats that a level has now");

pub(super) struct Priorities {
    source: Source,
    table: RwLock<Table>,
}

struct Source {
    registry: Arc<Registry>,
    schemas: Objects<FlowSchema>,
    levels: Objects<PriorityLevelConfiguration>,
    seats: usize,
    threads: usize,
}

pub(super) struct Table {
    revision: Revision,
    levels: Levels,
    exempt: Arc<Class>,
    /// By precedence, and only those whose level exists.
    others: Vec<(Stored<FlowSchema>, Arc<Class>)>,
    catch_all: Arc<Class>,
    pub(super) stale_at: Instant,
}

type Levels = BTreeMap<Text, Arc<Level>>;

impl Priorities {
    pub(super) fn new(registry: &Arc<Registry>, seats: usize, threads: usize) -> Self {
        let (schemas, levels) = (registry.objects(), registry.objects());
        let source = Source { registry: registry.clone(), schemas, levels, seats, threads };
        Self { table: RwLock::new(source.read(None, Instant::now())), source }
    }

    pub(super) fn at(&self, now: Instant) -> RwLockReadGuard<'_, Table> {
        let (revision, table) = (self.source.revision(), self.table.read());
        if table.revision >= revision && now < table.stale_at {
            return table;
        }
        drop(table);
        let mut table = self.table.write();
        if table.revision < revision {
            *table = self.source.read(Some(&table), now);
        }
        if now >= table.stale_at {
            table.lend();
            table.stale_at = now + PERIOD;
        }
        RwLockWriteGuard::downgrade(table)
    }
}

impl Source {
    fn revision(&self) -> Revision {
        let store = self.registry.store();
        store.last_change(self.schemas.collection()).max(store.last_change(self.levels.collection()))
    }

    fn read(&self, former: Option<&Table>, now: Instant) -> Table {
        // First, so that a change from here on is seen as one.
        let revision = self.revision();
        let (levels, mut schemas) = (self.read_levels(former), self.schemas.all());
        schemas.sort_by_key(|schema| *schema.view().spec().matching_precedence());

        let classes = former.into_iter().flat_map(Table::classes);
        let tallies: HashMap<_, &Arc<Tally>> =
            classes.map(|class| ((&*class.schema, &*class.level.terms.name), &class.tally)).collect();
        let class = |schema: &str, uid: &str, method: &str, level: &Arc<Level>| {
            let uids = [uid, &level.terms.uid].map(|uid| uid.try_into().unwrap_or(HeaderValue::from_static("")));
            let tally = tallies.get(&(schema, &*level.terms.name)).copied().cloned().unwrap_or_default();
            Arc::new(Class {
                schema: schema.into(),
                method: method.into(),
                uids: Some(uids),
                level: level.clone(),
                tally,
            })
        };
        let [exempt, catch_all] = [EXEMPT, CATCH_ALL].map(|name| {
            let uid = schemas.iter().find(|schema| schema.name() == name).map_or("", |schema| schema.uid());
            class(name, uid, "", &levels[name])
        });
        let others = schemas.iter().filter(|schema| schema.name() != EXEMPT).filter_map(|schema| {
            let spec = schema.view().spec();
            let (level, method) = (spec.priority_level_configuration().name(), spec.distinguisher_method().or_blank());
            let class = match schema.name() {
                CATCH_ALL => catch_all.clone(),
                name => class(name, schema.uid(), &method.type_(), levels.get(*level)?),
            };
            Some((schema.clone(), class))
        });
        Table { revision, others: others.collect(), levels, exempt, catch_all, stale_at: now }
    }

    fn read_levels(&self, former: Option<&Table>) -> Levels {
        let fixed = [
            Terms { name: EXEMPT.into(), is_exempt: true, ..Terms::default() },
            Terms { name: CATCH_ALL.into(), shares: CATCH_ALL_SHARES, ..Terms::default() },
        ];
        let stored = self.levels.all().into_iter().map(|level| Terms::of(level.view()));
        let all: BTreeMap<_, _> = fixed.into_iter().chain(stored).map(|terms| (terms.name.clone(), terms)).collect();
        let shares: f64 = all.values().map(|terms| f64::from(terms.shares)).sum();
        let level = |(name, terms): (Text, Terms)| {
            let fraction = f64::from(terms.shares) / shares;
            let allowance = Allowance::of(self.seats, fraction, terms.lendable_percent, terms.borrowing_percent);
            let former = former.and_then(|table| table.levels.get(&name)).map(Arc::as_ref);
            (name, Arc::new(Level::new(terms, allowance, former, self.threads)))
        };
        all.into_iter().map(level).collect()
    }
}

impl Table {
    pub(super) fn classify(&self, user: &User, access: &Access<'_>) -> &Arc<Class> {
        if user.is_in(User::MASTERS) {
            return &self.exempt;
        }
        let first = self.others.iter().find(|(schema, _)| rules::matches(schema.view(), user, access));
        first.map_or(&self.catch_all, |(_, class)| class)
    }

    fn classes(&self) -> impl Iterator<Item = &Arc<Class>> {
        self.others.iter().map(|(_, class)| class).chain([&self.exempt, &self.catch_all])
    }

    fn limited(&self) -> impl Iterator<Item = &Arc<Level>> {
        self.levels.values().filter(|level| !level.terms.is_exempt)
    }

    /// The exempt level takes what it likes, and the others share what is left.
    fn lend(&self) {
        let seats: usize = self.levels.values().map(|level| level.allowance.nominal).sum();
        let taken = self.exempt.level.seats.take_peak().max(self.exempt.level.allowance.lower);
        let claims = self.limited().map(|level| Claim { allowance: level.allowance, wanted: level.seats.take_peak() });
        let limits = allot(seats.saturating_sub(taken), &Vec::from_iter(claims));
        self.limited().zip(limits).for_each(|(level, limit)| level.seats.set_limit(limit));
    }

    pub(super) fn report(&self, page: &mut Page) {
        self.classes().for_each(|class| class.report(page));
        for (name, level) in &self.levels {
            let Allowance { lower, nominal, upper } = level.allowance;
            let current = if level.terms.is_exempt { lower } else { level.seats.limit() };
            for (metric, seats) in [(NOMINAL, nominal), (LOWER, lower), (UPPER, upper), (CURRENT, current)] {
                page.gauge(metric, &[("priority_level", name)], seats);
            }
        }
    }
}
