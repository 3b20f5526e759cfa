//! `confirm --wait`.

use coracle_object::Map;
use tokio::time::Instant;

use super::journal::{Entry, State};
use super::{Plan, Target};
use crate::error::Result;
use crate::link::{Link, Query, Watch};
use crate::loose::Loose;
use crate::read::columns::{holds, state};
use crate::read::rollout::{Progress, progress};

/// Says what had not come to a good end by the deadline.
pub(super) async fn wait(link: &Link<'_>, plan: &Plan, deadline: Instant) -> Result<Vec<String>> {
    let mut unsettled = Vec::new();
    for (step, (target, last)) in plan.targets.iter().zip(plan.outcomes()).enumerate() {
        if last.state != State::Pending && (last.state != State::Done || target.expected.is_none()) {
            continue;
        }
        let query = Query { name: Some(target.name.clone()), ..Query::all(target.kind.clone(), &target.namespace) };
        let mut watch = Watch::from_now(link, &query).await?;
        let standing =
            |watch: &Watch<'_>| watch.objects.values().next().map_or(Progress::Complete, |it| standing(target, it));
        watch.until(deadline, |watch| !matches!(standing(watch), Progress::Waiting(_))).await?;
        match standing(&watch) {
            Progress::Waiting(why) | Progress::Stuck(why) => unsettled.push(format!("{} {why}", target.title())),
            Progress::Complete if last.state == State::Pending => {
                plan.record(Entry { step, state: State::Done, ..Entry::default() })?
            }
            Progress::Complete => {}
        }
    }
    Ok(unsettled)
}

fn standing(target: &Target, object: &Map) -> Progress {
    let state = state(object);
    let is_over = match object.kind() {
        _ if target.is_removal() => target.frozen.as_ref().is_some_and(|frozen| frozen.uid != object.uid()),
        "Pod" | "Job" if holds(object, "Failed") || object.text("status.phase") == "Failed" => {
            return Progress::Stuck(state);
        }
        "Pod" => matches!(state.as_str(), "Running" | "Completed"),
        "Job" => state != "Running",
        "CustomResourceDefinition" => holds(object, "Established"),
        _ => return progress(object).unwrap_or(Progress::Complete),
    };
    if is_over { Progress::Complete } else { Progress::Waiting(state) }
}
