use coracle_api::batch::v1::{Job, shape};
use jiff::Timestamp;

use crate::shared::label_selector::print_label_selector;
use crate::shared::workload;
use crate::table::{Column, age, or_none};

pub(super) fn all() -> Vec<Column<shape::Job>> {
    vec![
        Column::name(),
        Column::text("Status", "How far it has come.", state),
        Column::text("Completions", "How many pods have succeeded, of those that must.", completions),
        Column::timed("Duration", "How long it has run.", duration),
        Column::age(),
        workload::containers_column(),
        workload::images_column(),
        workload::selector_column(|job: Job<'_>| or_none(print_label_selector(*job.spec().selector()))),
    ]
}

fn state(job: Job<'_>) -> String {
    let first_true =
        |types: &[&'static str]| types.iter().copied().find(|type_| job.status().conditions().is_true(type_));
    first_true(&["Complete", "Failed"])
        .or_else(|| job.metadata().is_being_deleted().then_some("Terminating"))
        .or_else(|| first_true(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
        .to_owned()
}

fn completions(job: Job<'_>) -> String {
    let succeeded = job.status().succeeded();
    match (*job.spec().completions(), *job.spec().parallelism()) {
        (None, Some(workers @ 2..)) => format!("{succeeded}/1 of {workers}"),
        (wanted, _) => format!("{succeeded}/{}", wanted.unwrap_or(1)),
    }
}

fn duration(job: Job<'_>, now: Timestamp) -> String {
    let end = job.status().completion_time().unwrap_or(now);
    job.status().start_time().map(|start| age(Some(start), end)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use crate::batch::job::Jobs;
    use crate::testing::Trial;

    #[test]
    fn a_row_shows_how_far_it_has_come() {
        let (started, deleted) =
            ("startTime: '2023-11-14T22:13:00Z'", "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}");
        let complete =
            "succeeded: 1, completionTime: '2023-11-14T22:13:05Z', conditions: [{type: Complete, status: 'True'}]";
        for (text, want) in [
            ("spec: {parallelism: 3}", "Running | 0/1 of 3 | "),
            ("status: {conditions: [{type: Suspended, status: 'True'}]}", "Suspended | 0/1 | "),
            (&format!("{{{deleted}, status: {{{started}}}}}"), "Terminating | 0/1 | 20s"),
            (&format!("{{{deleted}, status: {{{started}, {complete}}}}}"), "Complete | 1/1 | 5s"),
        ] {
            assert_eq!(Trial::of(Jobs).row(text), format!("a | {want} | <unknown> |  |  | <none>"));
        }
    }
}
