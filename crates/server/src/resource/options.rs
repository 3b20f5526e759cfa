//! The options that come in a URL's query.

use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_object::selector::{FieldSelector, FieldTerm};
use coracle_object::{Problem, ProblemKind, Qualified, Reason, Status, Value};
use coracle_registry::{FieldValidation, Filter, Freshness, ListOptions, Patch, Request};
use coracle_store::Revision;
use http::header;

use crate::handle::Call;

const MANAGER_BYTES: usize = 128;

pub(super) fn refuse_if_any(kind: &str, problems: impl IntoIterator<Item = Option<Problem>>) -> Result<(), Status> {
    match &problems.into_iter().flatten().collect::<Vec<_>>()[..] {
        [] => Ok(()),
        problems => Err(Status::invalid(Qualified { name: kind, group: "meta.k8s.io" }, "", problems)),
    }
}

fn dry_run_problem(values: &[&str]) -> Option<Problem> {
    let unsupported = || Problem::unsupported("dryRun", values.iter().copied().collect::<Value>(), &["All"]);
    values.iter().any(|value| *value != "All").then(unsupported)
}

pub(super) fn dry_run<'a>(kind: &str, values: impl Iterator<Item = &'a str>) -> Result<bool, Status> {
    let values: Vec<_> = values.collect();
    refuse_if_any(kind, [dry_run_problem(&values)]).map(|()| !values.is_empty())
}

impl Call<'_> {
    /// `fieldManager`, or else the first word of the user agent.
    pub(super) fn manager(&self) -> &str {
        let agent = self.header(header::USER_AGENT).split(['/', '\t']).next().unwrap_or_default();
        let stated = self.query.text("fieldManager");
        if stated.is_empty() { &agent[..agent.floor_char_boundary(MANAGER_BYTES)] } else { stated }
    }

    pub(super) fn read_write_options(
        &self,
        request: &mut Request<'_>,
        kind: &str,
        patch_type: Option<&str>,
    ) -> Result<(), Status> {
        const MODES: [&str; 4] = ["", "Ignore", "Strict", "Warn"];
        let (manager, mode) = (self.query.text("fieldManager"), self.query.text("fieldValidation"));
        let (dry_run, is_apply) = (self.query.all("dryRun").collect::<Vec<_>>(), patch_type == Some(Patch::APPLY));
        let too_long = || Problem::required("fieldManager", format!("may not be more than {MANAGER_BYTES} bytes"));
        let problems = [
            (is_apply && manager.is_empty()).then(|| Problem::required("fieldManager", "is required for apply patch")),
            self.query
                .get("force")
                .filter(|_| patch_type.is_some() && !is_apply)
                .map(|_| Problem::forbidden("force", "is only for an apply patch")),
            (manager.len() > MANAGER_BYTES).then(|| Problem { kind: ProblemKind::TooLong, ..too_long() }),
            manager
                .contains(char::is_control)
                .then(|| Problem::invalid("fieldManager", manager, "may hold only printable characters")),
            dry_run_problem(&dry_run),
            (!MODES.contains(&mode)).then(|| Problem::unsupported("fieldValidation", mode, &MODES)),
        ];
        request.is_dry_run = !dry_run.is_empty();
        request.field_validation = match mode {
            "Ignore" => FieldValidation::Ignore,
            "Strict" => FieldValidation::Strict,
            _ => FieldValidation::Warn,
        };
        refuse_if_any(kind, problems)
    }

    pub(super) fn delete_options_in_query(&self) -> Result<DeleteOptionsDraft, Status> {
        let mut options = DeleteOptionsDraft::new();
        options.grace_period_seconds().set(self.query.integer("gracePeriodSeconds")?);
        options.orphan_dependents().set(self.query.flag("orphanDependents"));
        options.propagation_policy().set(self.query.get("propagationPolicy"));
        options.dry_run().extend(self.query.all("dryRun"));
        let [uid, version] = ["uid", "resourceVersion"].map(|name| self.query.get(name));
        if uid.or(version).is_some() {
            options.preconditions().edit().uid().set(uid);
            options.preconditions().edit().resource_version().set(version);
        }
        Ok(options)
    }

    /// 0 if none is given. Upstream's verbs differ in the reason that they give for a bad one.
    pub(super) fn revision(&self, reason: Reason) -> Result<Revision, Status> {
        match self.query.text("resourceVersion") {
            "" => Ok(0),
            text => text
                .parse()
                .map_err(|_| Status::new(reason, format_args!("invalid resource version: {text:?} is not a number"))),
        }
    }

    fn field_selector(&self) -> Result<FieldSelector, Status> {
        self.query.text("fieldSelector").parse().map_err(Status::bad_request)
    }

    /// Where a watch's path has a name, any field selector must ask for that name too.
    pub(super) fn watch_filter(&self, request: &Request<'_>) -> Result<Filter, Status> {
        if !request.name.is_empty() {
            let fields = self.field_selector()?;
            let agrees = fields.pinned("metadata.name").is_some_and(|name| name.as_str() == request.name);
            if !agrees && !fields.terms.is_empty() {
                let why = format!("fieldSelector must have metadata.name={}, the name in the path", request.name);
                return Err(Status::bad_request(why));
            }
        }
        self.filter(request)
    }

    pub(super) fn filter(&self, request: &Request<'_>) -> Result<Filter, Status> {
        let labels = self.query.text("labelSelector").parse().map_err(Status::bad_request)?;
        let mut fields = self.field_selector()?;
        if !request.name.is_empty() {
            fields
                .terms
                .insert(0, FieldTerm { field: "metadata.name".into(), value: request.name.into(), negated: false });
        }
        Filter::new(request.served, request.namespace, labels, fields)
    }

    pub(super) fn list_options(&self, request: &Request<'_>) -> Result<ListOptions, Status> {
        const MATCHES: [&str; 3] = ["Exact", "NotOlderThan", ""];
        let (filter, limit) = (self.filter(request)?, self.query.integer("limit")?);
        let [version, matching, token] =
            ["resourceVersion", "resourceVersionMatch", "continue"].map(|name| self.query.text(name));
        let forbid =
            |holds: bool, why| (holds && !matching.is_empty()).then(|| Problem::forbidden("resourceVersionMatch", why));
        let problems = [
            forbid(version.is_empty(), "needs a resourceVersion"),
            forbid(!token.is_empty(), "may not be given with continue"),
            forbid(matching == "Exact" && version == "0", "may not be Exact for resourceVersion 0"),
            (!MATCHES.contains(&matching)).then(|| Problem::unsupported("resourceVersionMatch", matching, &MATCHES)),
            self.query.get("sendInitialEvents").map(|_| Problem::forbidden("sendInitialEvents", "is only for a watch")),
        ];
        refuse_if_any("ListOptions", problems)?;

        let revision = self.revision(Reason::BadRequest)?;
        if revision > 0 && !token.is_empty() {
            return Err(Status::bad_request("resourceVersion may not be given with continue"));
        }
        // Upstream answers resourceVersion 0 from its cache in one piece, and reads a page at any other exactly.
        let is_paged = version != "0" || !token.is_empty();
        let limit = limit.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0 && is_paged);
        let is_exact = matching == "Exact" || matching.is_empty() && revision > 0 && limit.is_some();
        let freshness = if is_exact { Freshness::Exactly(revision) } else { Freshness::NotOlderThan(revision) };
        Ok(ListOptions { filter, freshness, limit, continue_token: token.to_owned() })
    }
}
